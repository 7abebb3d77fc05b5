// Several calls on one line, which only discriminators tell apart.
volatile unsigned sink;

static inline void first(void) { sink += 1; }

static inline void second(void) {
  sink ^= 2;
  sink *= 3;
}

__attribute__((noinline)) void callee(unsigned n) {
  for (n |= 4; n & 7; n--)
    sink = n;
}

int main(void) {
  for (unsigned round = 0; round < 30000; round++) {
    first(), second();
    sink & 4 ? callee(round) : (void)(sink = 1), callee(sink);
  }
}
