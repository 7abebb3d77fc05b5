// nghttp2: an HTTP/2 server and its clients, connected through memory.
#include "../common/workload.h"
#include <nghttp2/nghttp2.h>

enum { VALUES = 1024 };
static Text paths[VALUES], cookies[VALUES], tags[VALUES];
static int answered;

static nghttp2_nv header(const char *name, const char *value) {
  return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), NGHTTP2_NV_FLAG_NONE};
}

// A stream's user data is the number of bytes that its body still has.
static ssize_t read_body(nghttp2_session *session, int32_t stream, uint8_t *buffer, size_t room, uint32_t *flags,
                         nghttp2_data_source *source, void *user) {
  size_t left = (size_t)nghttp2_session_get_stream_user_data(session, stream), size = left < room ? left : room;
  memset(buffer, 'x', size);
  nghttp2_session_set_stream_user_data(session, stream, (void *)(left - size));
  if (size == left) *flags |= NGHTTP2_DATA_FLAG_EOF;
  return size;
}
static const nghttp2_data_provider body = {.read_callback = read_body};

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name, size_t name_length,
                     const uint8_t *value, size_t length, uint8_t flags, void *user) {
  mix(name_length + length);
  return 0;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *user) {
  if (frame->hd.type > NGHTTP2_HEADERS || !(frame->hd.flags & NGHTTP2_FLAG_END_STREAM)) return 0;
  if (!nghttp2_session_check_server_session(session)) return answered++, 0;
  static const char *const types[] = {"text/html; charset=utf-8", "application/json", "image/png", "text/css"};
  int modified = below(5);
  const char *type = PICK(types);
  nghttp2_nv headers[] = {header(":status", modified ? "200" : "304"), header("content-type", type),
                          header("etag", PICK(tags).data), header("cache-control", "max-age=3600"), header("server", "corpus")};
  nghttp2_session_set_stream_user_data(session, frame->hd.stream_id, (void *)(size_t)below(64u << below(10)));
  return nghttp2_submit_response(session, frame->hd.stream_id, headers, 5, modified ? &body : NULL);
}

static void request(nghttp2_session *client, const char *cookie) {
  int post = below(6) == 0;
  nghttp2_nv headers[] = {header(":method", post ? "POST" : "GET"), header(":scheme", "https"),
                          header(":authority", "www.example.org"), header(":path", PICK(paths).data),
                          header("user-agent", "Mozilla/5.0 (X11; Linux x86_64)"), header("accept", "*/*"),
                          header("accept-encoding", "gzip, br"), header("cookie", cookie), header("priority", "u=2, i")};
  REQUIRE(nghttp2_submit_request(client, NULL, headers, 8 + !post, post ? &body : NULL, (void *)(size_t)below(2000)) > 0);
}

// Delivers what one side has to send, in pieces no larger than a packet.
static int deliver(nghttp2_session *from, nghttp2_session *to) {
  const uint8_t *data;
  int frames = 0;
  for (ssize_t size; (size = nghttp2_session_mem_send(from, &data)) > 0; frames++)
    for (ssize_t done = 0; done < size; done += 1448)
      REQUIRE(nghttp2_session_mem_recv(to, data + done, size - done < 1448 ? size - done : 1448) > 0);
  return frames;
}

int main(int argc, char **argv) {
  int scale = start(argc, argv), asked = 0;
  for (int i = 0; i < VALUES; i++) {
    expand(&paths[i], i % 3 ? "/$/$/$-^.html" : "/api/$?$=^&$=$");
    expand(&cookies[i], "session=^^^^; $=$");
    expand(&tags[i], "\"^^-^\"");
  }
  nghttp2_session_callbacks *callbacks;
  nghttp2_session_callbacks_new(&callbacks);
  nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
  nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
  for (int connection = 0; connection < scale * 400; connection++) {
    nghttp2_session *client, *server;
    nghttp2_settings_entry limit = {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, 100};
    nghttp2_session_client_new(&client, callbacks, NULL);
    nghttp2_session_server_new(&server, callbacks, NULL);
    nghttp2_submit_settings(client, 0, &limit, 1);
    nghttp2_submit_settings(server, 0, &limit, 1);
    for (int pages = 1 + below(12); pages--;) {
      for (int count = 1 + below(30); count--; asked++) request(client, cookies[connection % VALUES].data);
      while (deliver(client, server) | deliver(server, client)) {}
    }
    REQUIRE(answered == asked);
    nghttp2_session_del(client);
    nghttp2_session_del(server);
  }
  return finish();
}
