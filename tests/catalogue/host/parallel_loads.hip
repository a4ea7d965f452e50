// Healthy: several threads each load one code object many times into executables of their own.
// Usage: parallel_loads FILE
#include "catalogue.h"
#include "usage.h"

#include <thread>
#include <vector>

__global__ void nothing() {}

int main(int, char **argv) {
  std::vector<char> file(1 << 20);
  file.resize(fread(file.data(), 1, file.size(), fopen(argv[1], "rb")));
  hsa_agent_t agent = gpu().agent;
  double end = milliseconds() + 4000;
  std::vector<std::thread> threads(16);
  for (std::thread &thread : threads)
    thread = std::thread([&] {
      hsa_code_object_reader_t reader;
      CHECK(hsa_code_object_reader_create_from_memory(file.data(), file.size(), &reader));
      while (milliseconds() < end) {
        hsa_executable_t executable;
        CHECK(hsa_executable_create_alt(HSA_PROFILE_FULL, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT,
                                        nullptr, &executable));
        for (int n = 0; n < 3; n++)
          CHECK(hsa_executable_load_agent_code_object(executable, agent, reader, nullptr, nullptr));
        CHECK(hsa_executable_destroy(executable));
      }
    });
  for (std::thread &thread : threads) thread.join();
  SAY("%s", "result=ok");
}
