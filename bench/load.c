// A closed-loop load generator for loopback. It is in C so that it costs far less than the server.
// Usage: load PORT CLIENTS MILLISECONDS RECONNECT PAUSE_MICROSECONDS GREETINGS < exchanges
// Each exchange is a request size and a reply size (32 bits, little-endian), then the request.
// The first GREETINGS of them open connections, in turn, and do not count as calls.
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

enum { MAX_EXCHANGES = 20000, MAX_CLIENTS = 64, MAX_CALLS = 4000000, THRIFT_REPLY = 2 };

static struct exchange { unsigned sizes[2]; char *request; } exchanges[MAX_EXCHANGES];
static struct client { int socket, greeting; long expected, received; double began; } clients[MAX_CLIENTS];
static double latencies[MAX_CALLS];
static char scratch[1 << 20];
static int port, poller, exchange_count, greeting_count, sent, greeted;

static void require(int holds, const char *what) {
  if (!holds) perror(what), exit(1);
}

static double milliseconds(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return time.tv_sec * 1e3 + time.tv_nsec / 1e6;
}

static void begin_call(struct client *client) {
  if (!client->greeting) client->began = milliseconds(CLOCK_MONOTONIC);
  client->greeting = !client->socket && greeting_count > 0;
  if (!client->socket) {
    struct sockaddr_in address = {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    struct epoll_event event = {EPOLLIN, {client}};
    client->socket = socket(AF_INET, SOCK_STREAM, 0);
    require(!connect(client->socket, (struct sockaddr *)&address, sizeof address), "connect");
    epoll_ctl(poller, EPOLL_CTL_ADD, client->socket, &event);
  }
  int place = client->greeting ? greeted++ % greeting_count
                               : greeting_count + sent++ % (exchange_count - greeting_count);
  struct exchange *next = &exchanges[place];
  client->expected = next->sizes[1];
  client->received = 0;
  require(write(client->socket, next->request, next->sizes[0]) == next->sizes[0], "write");
}

// Returns whether the reply is whole. Past its head, the kernel drops it without a copy.
static int read_reply(struct client *client) {
  int at_head = client->received == 0;
  long most = at_head && client->expected > 8192 ? 8192 : sizeof scratch;
  long size = recv(client->socket, scratch, most, at_head ? 0 : MSG_TRUNC);
  require(size > 0, "the server hung up");
  require(!at_head || scratch[3] == THRIFT_REPLY, "the server sent an exception");
  client->received += size;
  require(client->received <= client->expected, "the reply is too long");
  return client->received == client->expected;
}

static int ascending(const void *a, const void *b) {
  return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}

int main(int argc, char **argv) {
  require(argc == 7 && atoi(argv[2]) <= MAX_CLIENTS, "usage");
  port = atoi(argv[1]);
  greeting_count = atoi(argv[6]);
  int active = atoi(argv[2]), reconnect = atoi(argv[4]), pause = atoi(argv[5]), calls = 0;
  for (struct exchange *each = exchanges; exchange_count < MAX_EXCHANGES; each++, exchange_count++) {
    if (fread(each->sizes, 4, 2, stdin) != 2) break;
    each->request = malloc(each->sizes[0]);
    require(fread(each->request, each->sizes[0], 1, stdin) == 1, "input");
  }

  poller = epoll_create1(0);
  double began = milliseconds(CLOCK_MONOTONIC), now = began, deadline = began + atoi(argv[3]);
  for (int index = 0; index < active; index++) begin_call(&clients[index]);
  while (active > 0) {
    struct epoll_event events[MAX_CLIENTS];
    int ready = epoll_wait(poller, events, MAX_CLIENTS, 30000);
    require(ready > 0, "no reply for 30 s");
    for (int index = 0; index < ready; index++) {
      struct client *client = events[index].data.ptr;
      if (!read_reply(client)) continue;
      if (client->greeting) {
        begin_call(client);
        continue;
      }
      now = milliseconds(CLOCK_MONOTONIC);
      latencies[calls++] = now - client->began;
      int finished = now > deadline || calls + MAX_CLIENTS >= MAX_CALLS;
      if (reconnect || finished) close(client->socket), client->socket = 0;
      if (pause) usleep(pause);
      if (finished) active--;
      else begin_call(client);
    }
  }

  double busy = milliseconds(CLOCK_PROCESS_CPUTIME_ID) / (now - began);
  qsort(latencies, calls, sizeof *latencies, ascending);
  printf("{\"rate\":%f,\"p50\":%f,\"p99\":%f,\"max\":%f,\"generatorBusy\":%f}\n", calls * 1e3 / (now - began),
         latencies[calls / 2], latencies[(int)(calls * 0.99)], latencies[calls - 1], busy);
}
