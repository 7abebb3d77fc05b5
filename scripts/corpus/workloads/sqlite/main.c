// SQLite: inserts, indexes, joins, sorts, windows and JSON on an in-memory database.
#include "../common/workload.h"
#include <sqlite3.h>

static const char fill[] =
    "CREATE TABLE users(id INTEGER PRIMARY KEY, name TEXT, city TEXT, doc TEXT);"
    "CREATE TABLE orders(id INTEGER PRIMARY KEY, user INT, price REAL, day TEXT);"
    "CREATE INDEX by_user ON orders(user, day);"
    "CREATE INDEX by_name ON users(name COLLATE NOCASE);"
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 5000)"
    "INSERT INTO users SELECT i, printf('user-%%x', (i * 2654435761 + %d) %% 1000003),"
    "  'city' || ((i + %d) %% 97), json_object('age', i %% 80, 'tags', json_array(i %% 5, i %% 7)) FROM n;"
    "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 30000)"
    "INSERT INTO orders SELECT i, (i * 48271 + %d) %% 5000 + 1, (i * 31 %% 9973) / 7.0,"
    "  date('2020-01-01', '+' || (i %% 900) || ' days') FROM n;"
    "UPDATE orders SET price = price * 1.1 WHERE user %% 11 = 3;"
    "DELETE FROM orders WHERE id %% 13 = 0;";

static void query(sqlite3 *db, const char *text) {
  sqlite3_stmt *statement;
  REQUIRE(sqlite3_prepare_v2(db, text, -1, &statement, NULL) == SQLITE_OK && sqlite3_step(statement) == SQLITE_ROW);
  checksum += sqlite3_column_int64(statement, 0);
  sqlite3_finalize(statement);
}

int main(int argc, char **argv) {
  int scale = start(argc, argv), seed = argc > 2 ? atoi(argv[2]) : 1;
  for (int round = 0; round < scale; round++) {
    sqlite3 *db;
    char text[2048];
    int salt = seed * 7919 + round;
    REQUIRE(sqlite3_open_v2(":memory:", &db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL) == SQLITE_OK);
    snprintf(text, sizeof text, fill, salt, salt, salt);
    REQUIRE(sqlite3_exec(db, text, NULL, NULL, NULL) == SQLITE_OK);
    query(db, "SELECT count(*) FROM (SELECT city, sum(price) s FROM users u JOIN orders o ON o.user = u.id "
              "GROUP BY city ORDER BY s)");
    query(db, "SELECT count(*) FROM users WHERE name LIKE '%a%1%' AND json_extract(doc, '$.age') > 30");
    query(db, "SELECT sum(r) FROM (SELECT rank() OVER (PARTITION BY day ORDER BY price) r FROM orders)");
    query(db, "SELECT count(DISTINCT substr(day, 1, 7) || user) FROM orders");
    for (int i = 0; i < 4000; i++) {
      snprintf(text, sizeof text,
               "SELECT count(*) FROM orders o JOIN users u ON u.id = o.user WHERE u.id = %d AND price BETWEEN %d AND 900",
               (i * 17 + salt) % 5000, i % 400);
      query(db, text);
    }
    sqlite3_close(db);
  }
  return finish();
}
