// ThinLTO promotes `counter`, and then the compiler splits it: its body is named `counter.llvm.N.resume`.
// Compile it once with -DMAIN and once without.
#include <coroutine>

std::coroutine_handle<> start(unsigned n);

#ifdef MAIN
int main(int argc, char **) {
  auto handle = start(40000 * argc);
  while (!handle.done())
    handle.resume();
  handle.destroy();
}
#else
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

volatile unsigned sink, other;

static __attribute__((noinline)) Task counter(unsigned n) {
  for (; n; n--) {
    sink = n;
    if (sink % 8 == 0)
      other = sink;
    co_await std::suspend_always{};
  }
}

std::coroutine_handle<> start(unsigned n) { return counter(n).handle; }
#endif
