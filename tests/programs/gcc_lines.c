// Lines whose hottest instruction says little of how often their statements ran. STEP marks a block.
#define STEP(number) (sink = (number))
volatile int sink, limit = 20;

// Its first line is a loop.
static inline void starts_with_loop(volatile int *left) {
  while (--*left)
    STEP(101);
}

// Its first line has no code.
static inline void starts_without_code(unsigned n) {
  int rare = 0;
  if (n % 4 == 0)
    STEP(102), sink = rare;
}

__attribute__((noinline)) static void one_line_arm(unsigned n) {
  STEP(103);
  if (n % 8 == 0) STEP(104);
  STEP(105);
}

// GCC makes the result of the rare arm before the test.
__attribute__((noinline)) static int hoisted(unsigned n, volatile int *out) {
  *out = 1;
  if (n % 16 == 0)
    return -1;
  STEP(106);
  return n * sink;
}

static inline void step(void) { STEP(107); }
__attribute__((noinline)) static void one_line_loop(unsigned n) { for (unsigned i = 0; i < n; i++) step(); }

int main(void) {
  for (unsigned n = 0; n < 60000; n++) {
    volatile int left = limit;
    STEP(100);
    starts_with_loop(&left);
    starts_without_code(n);
    one_line_arm(n);
    if (n % 20 == 0)
      one_line_loop(limit);
    sink = hoisted(n, &left);
  }
}
