// One function that is both inlined and called on one line. Built without discriminators.
volatile unsigned sink;

void work(unsigned n) {
  for (n |= 8; n & 15; n--)
    sink = n;
}

void (*volatile pointer)(unsigned) = work;

int main(void) {
  for (unsigned round = 0; round < 8000; round++) {
    work(round); pointer(round);
  }
}
