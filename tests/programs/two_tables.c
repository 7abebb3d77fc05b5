// Two jump tables, of 15 and 20 cases, side by side and with no check of the index.
#define CASE(n) case n: r = step(r * (n + __LINE__)); r = step(r ^ __LINE__); r = step(r + n); break;
#define FIVE(n) CASE(n) CASE(n + 1) CASE(n + 2) CASE(n + 3) CASE(n + 4)

__attribute__((noinline)) long step(long x) {
  __asm__ volatile("" : "+r"(x));
  return x;
}

__attribute__((noinline)) long choose(const unsigned char *choices, long r) {
  switch (choices[0]) { FIVE(0) FIVE(5) FIVE(10) default: __builtin_unreachable(); }
  r = step(r);
  switch (choices[1]) { FIVE(0) FIVE(5) FIVE(10) FIVE(15) default: __builtin_unreachable(); }
  return r + 1;
}
