/* An EMULATION of the CUDA driver, for machines with no GPU. NVIDIA's Python bindings load it in place of
   libcuda. Device memory is host memory, and a module is a shared library built from the kernel's source.
   It returns the real driver's errors for a missing context and an empty grid.

   The threads of a block take turns, each running to its next barrier, so a missing barrier gives wrong
   numbers. Shared memory starts as NaN. A launch fails if the lanes of a warp do not meet at one barrier. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

enum { INVALID_VALUE = 1, INVALID_CONTEXT = 201, NOT_FOUND = 500, ILLEGAL_ADDRESS = 700, LAUNCH_FAILED = 719 };
enum { WARP = 32, MOST_THREADS = 128, STACK = 1 << 20, MOST_BUFFERS = 1024, MARGIN = 256 };
enum { USUAL_SHARED = 48 << 10, MOST_SHARED = 227 << 10 }; /* an H100's, without and with asking */
enum { MAJOR_VERSION = 75, SHARED_ON_REQUEST = 97, REQUESTED_SHARED = 8 }; /* attributes */
static __thread int depth;
static int context;
long launches, allocations;
void *last_stream, *last_data; /* the latter is the first argument's address */

#define NEED_CONTEXT if (!depth) return INVALID_CONTEXT
int cuInit(unsigned flags) { return flags ? INVALID_VALUE : 0; }
int cuDeviceGetCount(int *count) { *count = 1; return 0; }
int cuDeviceGet(int *device, int index) { *device = index; return 0; }
int cuDeviceGetAttribute(int *value, int which, int device) {
    *value = which == MAJOR_VERSION ? 9 : which == SHARED_ON_REQUEST ? MOST_SHARED : 0;
    return device;
}
int cuDevicePrimaryCtxRetain(void **out, int device) { *out = &context; return device; }
int cuCtxGetCurrent(void **out) { *out = depth ? &context : 0; return 0; }
int cuCtxPushCurrent(void *given) { return given == &context ? ++depth, 0 : INVALID_CONTEXT; }
int cuCtxPopCurrent(void **out) { NEED_CONTEXT; *out = &context; --depth; return 0; }
int cuGetExportTable(const void **table, const void *id) { return NOT_FOUND; } /* NVRTC asks, for its cache */
int context_depth(void) { return depth; }
static struct { char *start; size_t size; } buffers[MOST_BUFFERS];
int cuMemAlloc(void **out, size_t size) {
    NEED_CONTEXT;
    if (!size || allocations == MOST_BUFFERS || posix_memalign(out, 256, size + MARGIN)) return INVALID_VALUE;
    buffers[allocations].start = memset(*out, 0xff, size + MARGIN);
    buffers[allocations++].size = size;
    return 0;
}
static int overrun(const char *end) { /* an error if anything was written just past the end */
    for (int k = 0; k < MARGIN; ++k)
        if (end[k] != (char)0xff) return ILLEGAL_ADDRESS;
    return 0;
}
int cuMemFree(char *data) {
    NEED_CONTEXT;
    int i = 0;
    while (buffers[i].start != data) ++i;
    int status = overrun(data + buffers[i].size);
    buffers[i] = buffers[--allocations];
    free(data);
    return status;
}
int cuMemcpyHtoD(void *to, const void *from, size_t size) { NEED_CONTEXT; memcpy(to, from, size); return 0; }
int cuMemcpyDtoH(void *to, const void *from, size_t size) { return cuMemcpyHtoD(to, from, size); }
int cuModuleLoadData(void **module, const char *path) {
    NEED_CONTEXT;
    return (*module = dlopen(path, RTLD_NOW)) ? 0 : NOT_FOUND;
}
int cuModuleGetFunction(void **function, void *module, const char *name) {
    NEED_CONTEXT;
    *function = dlsym(module, "emulated_kernel");
    return dlsym(module, name) ? 0 : NOT_FOUND;
}

struct { unsigned x; } blockIdx, threadIdx;
_Alignas(256) char shared[MOST_SHARED + MARGIN];
static unsigned shared_bytes;
static struct Kernel { void (*run)(void *); unsigned requested_shared; } kernel;
static void *call;
static ucontext_t scheduler, threads[MOST_THREADS];
static void *waiting_at[MOST_THREADS]; /* null once a thread has returned */
static long turn;

int cuFuncSetAttribute(struct Kernel *function, int which, int value) {
    NEED_CONTEXT;
    if (which != REQUESTED_SHARED || value > MOST_SHARED) return INVALID_VALUE;
    function->requested_shared = value;
    return 0;
}
void __syncwarp(void) {
    waiting_at[threadIdx.x] = __builtin_return_address(0);
    swapcontext(&threads[threadIdx.x], &scheduler);
}
static void run_thread(void) { kernel.run(call), waiting_at[threadIdx.x] = 0; }
static int run_block(unsigned count) {
    static char stacks[MOST_THREADS][STACK];
    if (!shared_bytes) { /* it has no barriers either */
        for (++turn, threadIdx.x = 0; threadIdx.x < count; ++threadIdx.x) run_thread();
        return 0;
    }
    memset(shared, 0xff, shared_bytes + MARGIN);
    for (unsigned i = 0; i < count; ++i) {
        getcontext(&threads[i]);
        threads[i].uc_stack = (stack_t){.ss_sp = stacks[i], .ss_size = STACK};
        threads[i].uc_link = waiting_at[i] = &scheduler;
        makecontext(&threads[i], run_thread, 0);
    }
    for (int running = 1; running;) {
        running = 0, ++turn;
        for (threadIdx.x = 0; threadIdx.x < count; ++threadIdx.x) {
            if (waiting_at[threadIdx.x]) swapcontext(&scheduler, &threads[threadIdx.x]);
            if (waiting_at[threadIdx.x] != waiting_at[threadIdx.x / WARP * WARP]) return LAUNCH_FAILED;
            running |= !!waiting_at[threadIdx.x];
        }
    }
    return overrun(shared + shared_bytes);
}
int cuLaunchKernel(struct Kernel *function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by,
                   unsigned bz, unsigned bytes, void *stream, void **parameters, void **extra) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    NEED_CONTEXT;
    if (!gx || gy * gz * by * bz != 1 || bx > MOST_THREADS || extra) return INVALID_VALUE;
    if (bytes > USUAL_SHARED && bytes > function->requested_shared) return INVALID_VALUE;
    int status = 0;
    pthread_mutex_lock(&lock);
    ++launches, last_stream = stream, last_data = ((void **)parameters[0])[1];
    kernel = *function, call = parameters[0], shared_bytes = bytes;
    for (blockIdx.x = 0; blockIdx.x < gx && !status; ++blockIdx.x) status = run_block(bx);
    pthread_mutex_unlock(&lock);
    return status;
}

/* A kernel built with -fsanitize=thread calls these at each load and store. They log those of device memory. */
struct Access { long turn, thread, instruction, address, bytes, is_shared, is_store, is_outside; } *accesses;
long access_count, access_room;
static void note(char *at, long bytes, long is_store, void *instruction) {
    long is_shared = shared <= at && at < shared + shared_bytes, found = is_shared, is_outside = 0;
    for (int i = 0; i < allocations && !found; ++i) {
        char *end = buffers[i].start + buffers[i].size;
        found = buffers[i].start <= at && at < end + MARGIN, is_outside = found && at >= end;
    }
    if (found && access_count < access_room)
        accesses[access_count++] =
            (struct Access){turn, threadIdx.x, (long)instruction, (long)at, bytes, is_shared, is_store, is_outside};
}
#define HOOKS(bytes) \
    void __tsan_read##bytes(char *at) { note(at, bytes, 0, __builtin_return_address(0)); } \
    void __tsan_write##bytes(char *at) { note(at, bytes, 1, __builtin_return_address(0)); }
HOOKS(1) HOOKS(4) HOOKS(8)
void __tsan_init(void) {}
void __tsan_func_entry(void *caller) {}
void __tsan_func_exit(void) {}
void __tsan_read_range(void *at, long bytes) {}
void __tsan_write_range(void *at, long bytes) {}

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
