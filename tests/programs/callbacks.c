// Indirect calls and an indirect tail call, for hardened builds to route through thunks.
volatile unsigned sink;

#define HANDLER(name, factor)                       \
  __attribute__((noinline)) void name(unsigned n) { \
    for (n |= 4; n & 7; n--)                        \
      sink = n * factor;                            \
  }
HANDLER(usual, 3)
HANDLER(rare, 5)
HANDLER(last, 7)

void (*volatile handlers[4])(unsigned) = {usual, usual, usual, rare};
void (*volatile finish)(unsigned) = last;

__attribute__((noinline)) void dispatch(unsigned n) {
  handlers[n % 4](n / 4);
  sink = 0;
}

// It only forwards control, but is a function of the source.
__attribute__((noinline)) void pass_on(unsigned n, void (*next)(unsigned)) {
  next(n);
}

int main(void) {
  for (unsigned round = 0; round < 20000; round++) {
    dispatch(round);
    pass_on(round, finish);
  }
}
