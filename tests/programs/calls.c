// Every kind of call: inlined, direct, indirect, recursive, in tail position and into libc.
// Nothing is unrolled, and no line has two calls.
#include <string.h>
#define NOINLINE __attribute__((noinline))

volatile unsigned sink;
const char *volatile text = "text";

static inline unsigned mix(unsigned x) {
  sink = x;
  return x * 1664525 + 1013904223;
}

NOINLINE unsigned shared(unsigned x, int left) {
  if (left) {
    while (x >> 29)
      x = mix(x);
  } else {
    while (x % 5)
      sink = x /= 3;
  }
  return x + sink;
}

NOINLINE unsigned from_left(unsigned x) { return shared(x, 1) + 1; }
NOINLINE unsigned from_right(unsigned x) { return shared(x, 0) + 2; }
unsigned (*volatile sides[])(unsigned) = {from_left, from_right};

NOINLINE unsigned tiny(unsigned x) { return x ^ sink; }

NOINLINE void pick(unsigned x) {
  switch (x >> 29) {
  case 0: sink += 3; break;
  case 1: sink *= 5; break;
  case 2: sink ^= x; break;
  case 3: sink -= x; break;
  case 4: sink |= 9; break;
  case 5: sink <<= 1; break;
  }
}

NOINLINE void descend(unsigned depth) {
  if (depth)
    descend(depth - 1);
  sink = depth;
}

NOINLINE void tail_target(unsigned x) {
  for (x |= 8; x & 15; x--)
    sink = x;
}

NOINLINE void tail_second(unsigned x) { tail_target(x + sink); }
NOINLINE void tail_first(unsigned x) { tail_second(x ^ sink); }

NOINLINE void calls_libc(void) { sink = strlen(text); }

NOINLINE void never_runs(void) { sink = 0; }

int main(int argc, char **argv) {
  unsigned x = 1;
  for (int round = 0; round < 6000; round++) {
    x = mix(x);
    sink = from_left(x);
    sink = sides[x >> 31](x);
    sink = tiny(x);
    pick(x);
    descend(x >> 29);
    tail_first(x);
    if (round % 8 == 0)
      calls_libc();
    if (argc > 5)
      never_runs();
  }
  return 0;
}
