// Compiled twice, with and without -DSECOND: two local functions that share a name.
extern volatile unsigned sink;

__attribute__((noinline)) static void helper(unsigned n) {
  for (n |= 4; n & 7; n--)
    sink = n;
}

#ifdef SECOND
void second(unsigned n) {
  helper(n);
  sink = 0;
}
#else
volatile unsigned sink;
void second(unsigned n);

int main(void) {
  for (unsigned round = 0; round < 20000; round++) {
    helper(round);
    second(round);
  }
}
#endif
