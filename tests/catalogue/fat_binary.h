// Receives the calls by which clang's start-up code announces a program's kernels, so that a plain
// HSA program can find them without HIP.
#pragma once

struct FatBinary {
  const char *bundle;
  const void *stubs[64];
  const char *names[64];
  int kernel_count;

  const char *kernel_name(const void *stub) const {
    int index = 0;
    while (index < kernel_count && stubs[index] != stub) index++;
    EXPECT(index < kernel_count);
    return names[index];
  }

  // An offload bundle is a 24-byte magic, a count, and entries that each end with a target's name.
  const char *code_object(const char *isa, size_t &size) const {
    struct Entry {
      uint64_t offset, size, name_size;
    } entry;
    const char *cursor = bundle + 32;
    for (uint64_t left = *(const uint64_t *)(bundle + 24); left; left--) {
      memcpy(&entry, cursor, sizeof entry);
      cursor += sizeof entry + entry.name_size;
      size = entry.size;
      if (!memcmp(cursor - strlen(isa), isa, strlen(isa))) return bundle + entry.offset;
    }
    return nullptr;
  }
};

inline FatBinary fat_binary;

extern "C" {
void *__hipRegisterFatBinary(const char **wrapper) {
  fat_binary.bundle = wrapper[1];
  return &fat_binary;
}

int __hipRegisterFunction(void *, const void *stub, const char *name) {
  EXPECT(fat_binary.kernel_count < 64);
  fat_binary.stubs[fat_binary.kernel_count] = stub;
  fat_binary.names[fat_binary.kernel_count++] = name;
  return 0;
}

void __hipUnregisterFatBinary(void *) {}
void __hipRegisterVar() {}

// Only the stubs of <<<...>>> launches call these.
int __hipPopCallConfiguration() { abort(); }
int hipLaunchKernel(const void *, dim3, dim3, void **, size_t, hipStream_t) { abort(); }
}
