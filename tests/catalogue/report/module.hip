// `module FILE` loads a code object from FILE and launches its kernel `fail`. Plain HSA only.
#include <fcntl.h>

#include "catalogue.h"

__global__ void unused() {}

int main(int, char **argv) {
  hsa_agent_t agent = gpu().agent;
  hsa_code_object_reader_t reader;
  CHECK(hsa_code_object_reader_create_from_file(open(argv[1], O_RDONLY), &reader));
  CHECK(hsa_executable_create_alt(HSA_PROFILE_FULL, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT,
                                  nullptr, &gpu().executable));
  CHECK(hsa_executable_load_agent_code_object(gpu().executable, agent, reader, nullptr, nullptr));
  CHECK(hsa_executable_freeze(gpu().executable, nullptr));
  submit(dispatch_packet("fail", 1, 1));
  synchronize();
}
