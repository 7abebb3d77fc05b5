// Two functions with the same code, for the linker to fold.
volatile unsigned sink;

__attribute__((noinline)) void twin_a(unsigned n) {
  for (n |= 4; n & 7; n--)
    sink = n;
}

__attribute__((noinline)) void twin_b(unsigned n) {
  for (n |= 4; n & 7; n--)
    sink = n;
}

__attribute__((noinline)) void both(unsigned n) {
  twin_a(n);
  twin_b(n);
  sink = 0;
}

int main(void) {
  for (unsigned round = 0; round < 20000; round++)
    both(round);
}
