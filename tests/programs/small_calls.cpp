// Calls so short that a few taken branches change the stack: virtual ones, helpers that do something else for each
// caller, and recursion.
#include <cstdlib>

#define OUT_OF_LINE __attribute__((noinline))
static volatile unsigned sink;

OUT_OF_LINE unsigned scramble(unsigned x) { return x * 2654435761u >> 3; }
OUT_OF_LINE unsigned clamp(unsigned x) {
  if (x & 64) sink = x;
  return x & 0xffff;
}
OUT_OF_LINE unsigned digits(unsigned x) {
  unsigned count = 0;
  for (; x; x /= 5) sink = count++;
  return count;
}

struct Rule {
  virtual unsigned apply(unsigned x) const = 0;
};
struct Scramble : Rule {
  unsigned apply(unsigned x) const override { return scramble(x) + 1; }
};
struct Clamp : Rule {
  unsigned apply(unsigned x) const override { return clamp(x) + clamp(x >> 5); }
};
struct Digits : Rule {
  unsigned apply(unsigned x) const override { return digits(x) + x; }
};
struct Forward : Rule {
  const Rule *next;
  Forward(const Rule *next) : next(next) {}
  unsigned apply(unsigned x) const override { return next->apply(x + 3); }
};
struct Both : Rule {
  const Rule *first, *second;
  Both(const Rule *first, const Rule *second) : first(first), second(second) {}
  unsigned apply(unsigned x) const override { return second->apply(first->apply(x)) ^ x; }
};

OUT_OF_LINE unsigned run(const Rule &rule, unsigned x) { return rule.apply(x) + 7; }
OUT_OF_LINE unsigned repeat(const Rule &rule, unsigned x) {
  for (unsigned times = 1 + x % 4; times; times--) x += run(rule, x);
  return x;
}
OUT_OF_LINE unsigned split(unsigned depth, unsigned x) {
  if (!depth) return clamp(x) + 1;
  unsigned left = split(depth - 1, scramble(x));
  return x & 8 ? left : split(depth - 1, left) ^ x;
}

OUT_OF_LINE unsigned load(const Rule *const *rules, unsigned x) {
  x = run(*rules[0], x);
  x += run(*rules[1], x);
  return repeat(*rules[4], x) + 1;
}
OUT_OF_LINE unsigned store(const Rule *const *rules, unsigned x) {
  x = repeat(*rules[2], x);
  x += repeat(*rules[3], x);
  return rules[5]->apply(x) + 1;
}

int main(int argc, char **argv) {
  Scramble scrambles;
  Clamp clamps;
  Digits counts;
  Forward forwards(&clamps);
  Both inner(&scrambles, &forwards), outer(&counts, &inner);
  const Rule *rules[] = {&scrambles, &clamps, &counts, &forwards, &inner, &outer};
  unsigned x = 1;
  for (int round = argc > 1 ? atoi(argv[1]) : 3000; round; round--) {
    x += load(rules, x + round);
    x += store(rules, x);
    x += split(3, x);
    x += rules[x % 6]->apply(x);
  }
  sink = x;
}
