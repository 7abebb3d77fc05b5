// Jump tables with and without a check of the index, computed gotos, a call that never returns and, as C++,
// an exception.
#include <stdlib.h>

#define NOINLINE __attribute__((noinline))
volatile unsigned sink;

NOINLINE void fail(unsigned code) {
  sink = code;
  abort();
}

#define CASES(offset)                          \
  case offset + 0: sink += 3; break;           \
  case offset + 1: sink *= 5; break;           \
  case offset + 2: sink ^= 0x55; break;        \
  case offset + 3: sink -= sink >> 3; break;   \
  case offset + 4: sink = sink << 2; break;    \
  case offset + 5: sink |= 9; break;           \
  case offset + 6: sink &= 0xfff; break;       \
  case offset + 7: sink /= 3; break;           \
  case offset + 8: sink %= 11; break;          \
  case offset + 9: sink = ~sink; break;        \
  case offset + 10: sink = -sink; break;       \
  case offset + 11: sink += sink >> 1; break;

NOINLINE void checked(unsigned first) {
  for (unsigned n = first; n < first + 5; n++) {
    switch (n % 23) { CASES(4) }
    if (sink == 0x9e3779b9)
      fail(n);
  }
}

NOINLINE void unchecked(unsigned n) {
  switch (n) { CASES(0) default: __builtin_unreachable(); }
}

NOINLINE void interpret(const unsigned char *program) {
  static const void *const labels[] = {&&stop, &&add, &&shift};
  goto *labels[*program++ & 127];
add:
  sink += 7;
  goto *labels[*program++ & 127];
shift:
  sink >>= 1;
  goto *labels[*program++ & 127];
stop:;
}

#ifdef __cplusplus
NOINLINE void may_throw(unsigned n) {
  if (n % 512 == 0)
    throw n;
}
#endif

int main(void) {
  static const unsigned char program[] = {1, 2, 1, 1, 2, 2, 0};
  for (unsigned round = 0; round < 3000; round++) {
    checked(round);
    unchecked(round % 12);
    // Without optimization, clang passes the target through the stack, which the analysis does not follow.
#if defined(__OPTIMIZE__) || !defined(__clang__)
    interpret(program + round % 3);
#endif
#ifdef __cplusplus
    try {
      may_throw(round);
    } catch (unsigned thrown) {
      for (unsigned n = 0; n < 300; n++)
        sink = thrown;
    }
#endif
  }
}
