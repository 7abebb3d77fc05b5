// LevelDB: writes, reads, scans and compacts a store whose files are in memory.
#include "../common/workload.h"
#include <deque>
#include <helpers/memenv/memenv.h>
#include <leveldb/db.h>
#include <leveldb/env.h>
#include <leveldb/filter_policy.h>
#include <leveldb/write_batch.h>
#include <memory>
#include <vector>

using namespace leveldb;

// Runs compactions between requests and not on a thread, so that every run does the same work.
struct SerialEnv : EnvWrapper {
  std::deque<std::pair<void (*)(void *), void *>> jobs;
  using EnvWrapper::EnvWrapper;
  void Schedule(void (*function)(void *), void *argument) override { jobs.emplace_back(function, argument); }
  void catch_up() {
    for (; !jobs.empty(); jobs.pop_front()) jobs.front().first(jobs.front().second);
  }
};

int main(int argc, char **argv) {
  int scale = start(argc, argv);
  std::vector<Text> keys(20000), values(500);
  for (Text &key : keys) expand(&key, "$/$/^");
  for (Text &value : values) expand(&value, "{\"name\": \"$ $\", \"visits\": ^, \"note\": \"$ $ $ $ $\"}");
  auto any = [](const std::vector<Text> &texts) {
    const Text &text = texts[below(texts.size())];
    return Slice(text.data, text.size);
  };
  std::unique_ptr<const FilterPolicy> filter(NewBloomFilterPolicy(10));
  while (scale--) {
    std::unique_ptr<Env> files(NewMemEnv(Env::Default()));
    SerialEnv env(files.get());
    Options options;
    options.env = &env;
    options.create_if_missing = true;
    options.write_buffer_size = 256 << 10;
    options.filter_policy = filter.get();
    DB *db;
    REQUIRE(DB::Open(options, "/store", &db).ok());
    std::string found;
    for (int request = 0; request < 50000; request++, env.catch_up()) {
      unsigned kind = below(100);
      if (kind < 30) {
        WriteBatch batch;
        for (int count = 1 + below(6); count--;) {
          Slice key = any(keys);
          if (below(10)) batch.Put(key, any(values));
          else batch.Delete(key);
        }
        REQUIRE(db->Write({}, &batch).ok());
      } else if (kind < 96) {
        mix(db->Get({}, any(keys), &found).ok() ? found.size() : 0);
      } else {
        std::unique_ptr<Iterator> cursor(db->NewIterator({}));
        cursor->Seek(any(keys));
        for (int count = below(60); count-- && cursor->Valid(); cursor->Next()) mix(cursor->value().size());
      }
    }
    delete db;
  }
  return finish();
}
