/* An EMULATION of the CUDA driver, for machines with no GPU. NVIDIA's Python bindings load it in place of
   libcuda. Device memory is host memory, and a module is a shared library built from the kernel's source.
   It returns the real driver's errors for a missing context and an empty grid. */
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum { INVALID_VALUE = 1, INVALID_CONTEXT = 201, NOT_FOUND = 500 };
static __thread int depth;
static int context;
long launches, allocations;
void *last_stream, *last_data; /* the latter is the first argument's address */

#define NEED_CONTEXT if (!depth) return INVALID_CONTEXT
int cuInit(unsigned flags) { return flags ? INVALID_VALUE : 0; }
int cuDeviceGetCount(int *count) { *count = 1; return 0; }
int cuDeviceGet(int *device, int index) { *device = index; return 0; }
int cuDeviceGetAttribute(int *value, int which, int device) { *value = which == 75 ? 9 : 0; return device; }
int cuDevicePrimaryCtxRetain(void **out, int device) { *out = &context; return device; }
int cuCtxPushCurrent(void *given) { return given == &context ? ++depth, 0 : INVALID_CONTEXT; }
int cuCtxPopCurrent(void **out) { NEED_CONTEXT; *out = &context; --depth; return 0; }
int cuGetExportTable(const void **table, const void *id) { return NOT_FOUND; } /* NVRTC asks, for its cache */
int context_depth(void) { return depth; }
int cuMemAlloc(void **out, size_t size) {
    NEED_CONTEXT;
    if (!size) return INVALID_VALUE;
    *out = memset(malloc(size), 0xff, size);
    ++allocations;
    return 0;
}
int cuMemFree(void *data) { NEED_CONTEXT; free(data); --allocations; return 0; }
int cuMemcpyHtoD(void *to, const void *from, size_t size) { NEED_CONTEXT; memcpy(to, from, size); return 0; }
int cuMemcpyDtoH(void *to, const void *from, size_t size) { return cuMemcpyHtoD(to, from, size); }
int cuModuleLoadData(void **module, const char *path) {
    NEED_CONTEXT;
    return (*module = dlopen(path, RTLD_NOW)) ? 0 : NOT_FOUND;
}
int cuModuleGetFunction(void **function, void *module, const char *name) {
    NEED_CONTEXT;
    *function = dlsym(module, "run_grid");
    return dlsym(module, name) ? 0 : NOT_FOUND;
}
int cuLaunchKernel(void (*run_grid)(unsigned, unsigned, void *), unsigned gx, unsigned gy, unsigned gz,
                   unsigned bx, unsigned by, unsigned bz, unsigned shared, void *stream, void **parameters,
                   void **extra) {
    NEED_CONTEXT;
    if (!gx || gy * gz * by * bz != 1 || shared || extra) return INVALID_VALUE;
    ++launches, last_stream = stream, last_data = ((void **)parameters[0])[1];
    run_grid(gx, bx, parameters[0]);
    return 0;
}

static void *own(const char *name) {
    Dl_info here;
    dladdr(&context, &here);
    return dlsym(dlopen(here.dli_fname, RTLD_NOW), name);
}
int cuGetProcAddress_v2(const char *name, void **function, int version, long flags, int *status) {
    *function = own(name);
    if (status) *status = !*function;
    return 0;
}
