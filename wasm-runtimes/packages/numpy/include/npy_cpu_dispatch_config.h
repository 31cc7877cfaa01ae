// There is one kind of processor, with none of the features that numpy knows.
#define NPY_WITH_CPU_BASELINE ""
#define NPY_WITH_CPU_BASELINE_N 0
#define NPY_WITH_CPU_BASELINE_CALL(...)
#define NPY_WITH_CPU_DISPATCH ""
#define NPY_WITH_CPU_DISPATCH_N 0
#define NPY_WITH_CPU_DISPATCH_CALL(...)
