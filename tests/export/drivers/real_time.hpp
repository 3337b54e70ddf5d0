// Counts allocations and locks. Allocations are seen only under the address sanitizer.
#pragma once

#include <dlfcn.h>
#include <pthread.h>

#include <cstddef>

inline thread_local int heap_calls = 0, lock_calls = 0;

#ifdef __SANITIZE_ADDRESS__
extern "C" int __sanitizer_install_malloc_and_free_hooks(void (*)(const void *, std::size_t), void (*)(const void *));
const int hooked = __sanitizer_install_malloc_and_free_hooks(
  [](const void *, std::size_t) { ++heap_calls; }, [](const void *) { ++heap_calls; });
#endif

extern "C" int pthread_mutex_lock(pthread_mutex_t * mutex)
{
  ++lock_calls;
  return reinterpret_cast<int (*)(pthread_mutex_t *)>(dlsym(RTLD_NEXT, "pthread_mutex_lock"))(mutex);
}

// How often it allocates, frees or locks.
template <class Work>
int forbidden_calls(Work work)
{
  const int before = heap_calls + lock_calls;
  work();
  return heap_calls + lock_calls - before;
}
