// What marks a library as a client of rocprofiler-sdk, as it does PyTorch's.
void *rocprofiler_configure(void) { return 0; }
