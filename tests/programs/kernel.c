// Code that is patched at boot, as the kernel's is. With -DRUNNING it is what runs; without, what
// the file holds. Both forms have the same layout. build-kernel patches calls and returns too.
#define NOP5 ".byte 0x0f, 0x1f, 0x44, 0x00, 0x00\n"
#define JUMP5(label) ".byte 0xe9\n.long " label " - . - 4\n"
#ifdef RUNNING
#define PATCHED(file, running) running
#else
#define PATCHED(file, running) file
#endif

volatile unsigned sink = 1;

__attribute__((noinline)) void key_turned_on(unsigned n) {
  asm goto(PATCHED(NOP5, JUMP5("%l[on]")) :::: on);
  sink = 1;
  return;
on:
  for (n |= 4; n & 7; n--)
    sink = n;
}

__attribute__((noinline)) void key_turned_off(unsigned n) {
  asm goto(PATCHED(JUMP5("%l[on]"), NOP5) :::: on);
  sink += n;
  return;
on:
  sink *= 3;
}

__attribute__((noinline)) void alternative(unsigned n) {
  sink ^= n;
  asm volatile(PATCHED("call generic_version\n", NOP5));
  sink -= n;
}

void (*volatile hook)(unsigned) = alternative;

void kernel_main(void) {
  for (unsigned round = 0; round < 20000; round++) {
    key_turned_on(round);
    key_turned_off(round);
#ifdef INDIRECT
    hook(round);
#else
    alternative(round);
#endif
  }
}
