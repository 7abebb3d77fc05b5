// The compiler splits `counter` into a ramp and the parts .resume and .destroy.
#include <coroutine>

volatile unsigned sink;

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

extern "C" __attribute__((noinline)) Task counter(unsigned n) {
  for (; n; n--) {
    if (n % 3 == 0)
      sink = n;
    co_await std::suspend_always{};
  }
}

int main() {
  for (unsigned round = 0; round < 4000; round++) {
    Task task = counter(5 + round % 8);
    while (!task.handle.done())
      task.handle.resume();
    task.handle.destroy();
  }
}
