// Branches to a function's first instruction that are not plain calls. Built with -Os, and with
// frame pointers only where there are calls.
volatile unsigned sink;

__attribute__((noinline)) void spin(volatile unsigned *left) {
  while (--*left) {}
}

__attribute__((noinline)) void target(unsigned n) {
  for (n |= 8; n & 15; n--)
    sink = n;
}

__attribute__((noinline)) void maybe(unsigned n) {
  if (n & 3)
    target(n);
}

int main(void) {
  for (unsigned round = 0; round < 8000; round++) {
    sink = 10;
    spin(&sink);
    maybe(round);
  }
}
