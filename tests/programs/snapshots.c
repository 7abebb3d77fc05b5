// Samples itself as `perf record --call-graph dwarf` would, which also works under QEMU. Each sample is a line of
// registers, a line of stack words, and a line with the frames that libgcc's unwinder finds.
// Link with calls.c, built with -Dmain=work, and pass an argument.
#define _GNU_SOURCE
#include <execinfo.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <ucontext.h>

enum { SAMPLES = 1500, WORDS = 1024, FRAMES = 40 };

static struct {
  unsigned long registers[4], stack[WORDS];
  void *frames[FRAMES];
  int words, depth;
} samples[SAMPLES];
static volatile int taken;
static unsigned long *stack_end;

int work(int argc, char **argv);

static void arm_timer(void) { setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 150}, 0); }

static void take_sample(int signal, siginfo_t *info, void *context) {
  mcontext_t *state = &((ucontext_t *)context)->uc_mcontext;
#ifdef __aarch64__
  unsigned long registers[] = {state->regs[29], state->regs[30], state->sp, state->pc};
#else
  unsigned long registers[] = {0, state->gregs[REG_RBP], state->gregs[REG_RSP], state->gregs[REG_RIP]};
#endif
  long words = stack_end - (unsigned long *)registers[2];
  samples[taken].words = words < WORDS ? words : WORDS;
  memcpy(samples[taken].registers, registers, sizeof registers);
  memcpy(samples[taken].stack, (void *)registers[2], 8 * samples[taken].words);
  samples[taken].depth = backtrace(samples[taken].frames, FRAMES);
  if (++taken < SAMPLES)
    arm_timer();
}

// Its frame has no fixed size, and the library's frames lie over what `work` left on the stack.
__attribute__((noinline)) int format(int size) {
  char text[size];
  return snprintf(text, size, "%d %s", size, "words") + text[1];
}

__attribute__((noinline)) int format_many(void) {
  int sum = 0;
  for (int size = 20; size < 3000; size++)
    sum += format(20 + size % 32);
  return sum;
}

static void print(const void *words, int count) {
  for (int index = 0; index < count; index++)
    printf("%lx ", ((const unsigned long *)words)[index]);
  puts("");
}

int main(int argc, char **argv) {
  if (argc == 1)
    return work(argc, argv);
  stack_end = (unsigned long *)argv;
  // The first call loads the unwinder.
  backtrace(samples[0].frames, FRAMES);
  sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = take_sample, .sa_flags = SA_SIGINFO}, 0);
  arm_timer();
  for (volatile int sum; taken < SAMPLES;)
    sum = work(argc, argv) + format_many();

  printf("%lx\n", (unsigned long)main);
  for (int index = 0; index < SAMPLES; index++) {
    print(samples[index].registers, 4);
    print(samples[index].stack, samples[index].words);
    print(samples[index].frames, samples[index].depth);
  }
}
