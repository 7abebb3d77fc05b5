// What GCC clones, splits and inlines. Each `STEP` is a store that the tests find by its number.
#define NOINLINE __attribute__((noinline))
#define STEP(number) sink = number

volatile unsigned sink;
volatile unsigned rounds = 6000;

// With -fipa-cp-clone there is a copy for each constant.
static NOINLINE void cloned(unsigned x, int kind) {
  STEP(101);
  for (int i = 0; i < kind; i++)
    sink = x / (kind + 2);
}

NOINLINE void unsampled(void) { sink = 0; }

// The test is inlined into callers, and the rest becomes `split.part.0`.
void split(unsigned x) {
  if (x >> 30)
    return;
  STEP(102);
  while (x >> 20) {
    sink += x; sink ^= x; sink *= x; sink -= x; sink |= x;
    sink += x; sink ^= x; sink *= x; sink -= x; sink |= x;
    x /= 33;
  }
}

static inline void inlined(unsigned x) {
  if (x >> 31)
    STEP(103);
}

NOINLINE unsigned direct(unsigned x) { return x ^ sink; }
NOINLINE unsigned often(unsigned x) { return x + sink; }
NOINLINE unsigned seldom(unsigned x) { return x - sink; }
unsigned (*volatile targets[])(unsigned) = {often, seldom};

NOINLINE void round_of(unsigned x) {
  STEP(100);
  cloned(x, 1);
  cloned(x, 2);
  split(x);
  inlined(x);
  sink = direct(targets[x >> 29 == 0](direct(x)));
  STEP(106);
  if (rounds == 0) {
    STEP(104);
    unsampled();
  }
}

int main(void) {
  unsigned x = 1;
  // No sample sees `main` entered.
  for (unsigned round = 0; round < rounds; round++) {
    STEP(105);
    round_of(x = x * 1664525 + 1013904223);
  }
}
