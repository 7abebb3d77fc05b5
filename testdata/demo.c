// Sorts and searches records through shared helpers. What a helper does depends on its caller,
// which a context-sensitive profile shows and the pre-inliner acts on.
#include <stdio.h>
#include <stdlib.h>

enum { RECORDS = 512 };
enum order { BY_KEY, BY_NAME, BY_CHECKSUM };

struct record {
  unsigned key;
  char name[8];
};

static struct record records[RECORDS];
static unsigned state = 1;

unsigned next_random(void) {
  state = state * 1664525 + 1013904223;
  return state >> 8;
}

unsigned checksum(const struct record *record) {
  unsigned sum = record->key;
  for (const char *letter = record->name; *letter; letter++)
    sum = sum * 31 + *letter;
  return sum;
}

int compare(const struct record *a, const struct record *b, enum order order) {
  if (order == BY_KEY)
    return (a->key > b->key) - (a->key < b->key);
  if (order == BY_CHECKSUM)
    return (checksum(a) > checksum(b)) - (checksum(a) < checksum(b));
  int i = 0;
  while (a->name[i] && a->name[i] == b->name[i])
    i++;
  return a->name[i] - b->name[i];
}

void sort(struct record *first, int count, enum order order) {
  if (count < 2)
    return;
  struct record pivot = first[count / 2];
  int low = 0, high = count - 1;
  while (low <= high) {
    while (compare(&first[low], &pivot, order) < 0)
      low++;
    while (compare(&first[high], &pivot, order) > 0)
      high--;
    if (low <= high) {
      struct record moved = first[low];
      first[low++] = first[high];
      first[high--] = moved;
    }
  }
  sort(first, high + 1, order);
  sort(first + low, count - low, order);
}

int contains(unsigned key) {
  struct record wanted = {key, ""};
  int low = 0, high = RECORDS;
  while (low < high) {
    int middle = (low + high) / 2;
    int side = compare(&records[middle], &wanted, BY_KEY);
    if (side == 0)
      return 1;
    if (side < 0)
      low = middle + 1;
    else
      high = middle;
  }
  return 0;
}

void fill(void) {
  for (int i = 0; i < RECORDS; i++) {
    records[i].key = next_random() % 4096;
    for (int letter = 0; letter < 7; letter++)
      records[i].name[letter] = 'a' + next_random() % 3;
  }
}

int main(int argc, char **argv) {
  int rounds = argc > 1 ? atoi(argv[1]) : 100;
  unsigned found = 0;
  for (int round = 0; round < rounds; round++) {
    fill();
    sort(records, RECORDS, BY_NAME);
    if (round % 16 == 0)
      sort(records, RECORDS / 8, BY_CHECKSUM);
    sort(records, RECORDS, BY_KEY);
    for (int i = 0; i < 1000; i++)
      found += contains(next_random() % 4096);
  }
  printf("%u\n", found);
}
