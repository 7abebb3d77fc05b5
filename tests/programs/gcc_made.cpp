// Functions that GCC makes itself, and whose first line its debug info does not state.
// Each `STEP` that ends in 0 runs in one round of four, and the next one in the other three.
#include <coroutine>

volatile int sink;
#define STEP(n) sink = n
const unsigned ROUNDS = 4000;

template <class F> __attribute__((noinline)) void each(F f) {
  for (unsigned i = 0; i < ROUNDS; i++)
    f(i);
}

static int initialized = [] {
  for (unsigned i = 0; i < ROUNDS; i++)
    if (i % 4 == 0) {
      STEP(100); STEP(0);
    } else
      STEP(101);
  return 1;
}();

void lambdas(int zero) {
  each([](unsigned i) {
    if (i % 4 == 0) {
      STEP(110); STEP(0);
    } else
      STEP(111);
  });
  each([](unsigned i) __attribute__((noinline)) {
    if (i % 4 == 0) {
      STEP(120); STEP(0);
    } else
      STEP(121);
  });
  // Too large to be inlined early.
  each([](unsigned i) {
    STEP(0); STEP(0); STEP(0); STEP(0); STEP(0); STEP(0); STEP(0); STEP(0); STEP(0); STEP(0); STEP(0); STEP(0);
    STEP(0); STEP(0); STEP(0); STEP(0); STEP(0); STEP(0); STEP(0); STEP(0); STEP(0); STEP(0); STEP(0); STEP(0);
    if (i % 4 != 0)
      STEP(161);
    else {
      STEP(160); STEP(0);
    }
  });
  each([zero,
        unused = 1
       ](auto i) {
    if (i % 4 == 0) {
      STEP(130); STEP(zero);
    } else
      STEP(131);
  });
}

struct Task {
  struct promise_type {
    Task get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() {}
  };
  std::coroutine_handle<promise_type> handle;
};

__attribute__((noinline)) Task coroutine() {
  for (unsigned i = 0; i < ROUNDS; i++) {
    if (i % 4 == 0) {
      STEP(140); STEP(0);
    } else
      STEP(141);
    co_await std::suspend_always{};
  }
}

__attribute__((noinline)) void parallel() {
  for (unsigned i = 0; i < ROUNDS; i++) {
#pragma omp parallel num_threads(1)
    {
      if (i % 4 == 0) {
        STEP(150); STEP(0);
      } else
        STEP(151);
    }
  }
}

int main() {
  lambdas(sink);
  auto handle = coroutine().handle;
  while (!handle.done())
    handle.resume();
  handle.destroy();
  parallel();
}
