// ONNX Runtime never frees the few bytes in which it describes the processor.
extern "C" const char* __lsan_default_suppressions() { return "leak:cpuinfo_"; }
