// Functions whose symbols are not their names. Compile it as it is, and a copy with -DSECOND.
// Each `STEP` that ends in 0 runs in one round of four, and the next one in the other three.
extern volatile int sink;
#define STEP(n) sink = n
#define NOINLINE __attribute__((noipa))

#ifdef SECOND
static NOINLINE void namesake(unsigned i) {
  if (i % 4 != 0) {
    STEP(201); STEP(0);
  } else
    STEP(200);
}

void second(unsigned i) { namesake(i); }
#else
volatile int sink;
void second(unsigned i);

static NOINLINE void namesake(unsigned i) {
  if (i % 4 == 0) {
    STEP(100); STEP(0);
  } else
    STEP(101);
}

void labelled(unsigned i) __asm__("label");
NOINLINE void labelled(unsigned i) {
  if (i % 4 == 0) {
    STEP(110); STEP(0);
  } else
    STEP(111);
}

static void local_labelled(unsigned i) __asm__("local_label");
static NOINLINE void local_labelled(unsigned i) {
  if (i % 4 == 0) {
    STEP(120); STEP(0);
  } else
    STEP(121);
}

void inlined_labelled(unsigned i) __asm__("inlined_label");
void inlined_labelled(unsigned i) {
  if (i % 4 == 0) {
    STEP(130); STEP(0);
  } else
    STEP(131);
}

static NOINLINE void aliased(unsigned i) {
  if (i % 4 == 0) {
    STEP(140); STEP(0);
  } else
    STEP(141);
}
void public_alias(unsigned i) __attribute__((alias("aliased")));

__attribute__((target_clones("default", "sse4.2"))) void cloned(unsigned i) {
  if (i % 4 == 0) {
    STEP(150); STEP(0);
  } else
    STEP(151);
}

int main(void) {
  for (unsigned i = 0; i < 8000; i++) {
    namesake(i);
    second(i);
    labelled(i);
    local_labelled(i);
    inlined_labelled(i);
    public_alias(i);
    cloned(i);
  }
}
#endif
