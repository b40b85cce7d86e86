#include "discovery/net/transfer.h"

#include "convert/base/text.h"
#include "discovery/net/url.h"

#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

enum {
    MAX_REDIRECTS = 6,
    CONNECT_MILLISECONDS = 5000,
    SECONDS_AFTER_A_SILENCE = 2,
    MAX_PAUSE_STEPS = 5,
    MAX_POLLS = 300, /* of a server that is making the file. gsymfs's takes a second over each. */
    UNWANTED_BYTES = 65536,
    UNWANTED_SECONDS = 1,
    STALL_BYTES = 1024,   /* fewer within the stall limit is a stall */
    PARALLEL_LARGEST = 8, /* all downloads together may hold this many times the size limit */
};

/* Seconds before the first retry. Each later one waits a step longer. */
#define PAUSE_STEP 0.1

enum {
    HTTP_OK = 200,
    HTTP_ACCEPTED = 202,
    HTTP_REDIRECT = 300,
    HTTP_BAD_REQUEST = 400,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_TOO_LARGE = 406,
    HTTP_GONE = 410,
    HTTP_TOO_MANY_REQUESTS = 429,
    HTTP_SERVER_ERROR = 500
};

static long status_of(const struct transfer *transfer)
{
    long status = 0;
    transfer->curl->curl_easy_getinfo(transfer->easy, CURLINFO_RESPONSE_CODE, &status);
    return status;
}

/* A file URL has status 0. */
static bool is_success(const struct transfer *transfer, long status)
{
    return status == 0 || status == HTTP_OK ||
           (transfer->upload >= 0 && status > HTTP_OK && status < HTTP_REDIRECT);
}

uint64_t transfer_total(const struct transfer *transfer)
{
    curl_off_t total = 0;
    transfer->curl->curl_easy_getinfo(transfer->easy, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &total);
    return total > 0 ? (uint64_t)total : 0;
}

static bool fail_too_large(struct transfer *transfer)
{
    return fail(&transfer->error, ERROR_LIMIT,
                "larger than the limit of %" PRIu64 " bytes (see --max-download)",
                transfer->request->policy->size_limit);
}

static bool store(struct transfer *transfer, const char *data, size_t size)
{
    const struct http_request *request = transfer->request;
    transfer->done += size;
    const uint64_t in_flight = atomic_fetch_add(transfer->bytes_in_flight, size) + size;
    if (MAX(transfer->done, transfer_total(transfer)) > request->policy->size_limit)
        return fail_too_large(transfer);
    if (in_flight / PARALLEL_LARGEST > MAX(request->policy->size_limit, GIB))
        return fail(&transfer->error, ERROR_BUSY, "too much is being downloaded at once");
    if (transfer->descriptor < 0 && request->folder)
        transfer->descriptor = open(request->folder, O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR);
    if (transfer->descriptor < 0)
        transfer->descriptor = open_temporary_file();
    if (transfer->descriptor < 0 || !write_all(transfer->descriptor, data, size))
        return fail(&transfer->error, ERROR_SYSTEM, "cannot store the download: %m");
    return true;
}

/* Leaving a body unread costs the connection, so a short one is read to its end. */
static bool skip_unwanted(struct transfer *transfer, size_t size)
{
    if (transfer->unwanted == 0)
        transfer->mark_time = clock_seconds();
    transfer->unwanted += size;
    return transfer->unwanted <= UNWANTED_BYTES;
}

static size_t on_data(char *data, size_t one, size_t size, void *context)
{
    struct transfer *transfer = context;
    if (!is_success(transfer, status_of(transfer))) {
        buffer_append(&transfer->refusal, data, size);
        return skip_unwanted(transfer, size) ? one * size : 0;
    }
    const bool is_download = transfer->upload < 0;
    if (is_download && !store(transfer, data, size))
        return 0;
    return one * size;
}

static size_t on_read(char *data, size_t one, size_t size, void *context)
{
    struct transfer *transfer = context;
    const ssize_t count = pread(transfer->upload, data, one * size, (off_t)transfer->done);
    if (count < 0)
        return CURL_READFUNC_ABORT;
    transfer->done += (uint64_t)count;
    return (size_t)count;
}

/* An upload starts again if the connection that it reused had been closed. */
static int on_seek(void *context, curl_off_t offset, int origin)
{
    struct transfer *transfer = context;
    if (origin != SEEK_SET)
        return CURL_SEEKFUNC_CANTSEEK;
    transfer->done = transfer->mark = (uint64_t)offset;
    return CURL_SEEKFUNC_OK;
}

/* A kept connection must not pass to the programs that are started later. */
static int on_socket(void *context, curl_socket_t socket, curlsocktype purpose)
{
    (void)context;
    (void)purpose;
    return fcntl(socket, F_SETFD, FD_CLOEXEC) == 0 ? CURL_SOCKOPT_OK : CURL_SOCKOPT_ERROR;
}

static void stop(struct transfer *transfer)
{
    const struct curl_functions *curl = transfer->curl;
    if (transfer->easy) {
        curl->curl_multi_remove_handle(transfer->multi, transfer->easy);
        curl->curl_easy_cleanup(transfer->easy);
    }
    curl->curl_slist_free_all(transfer->headers);
    transfer->easy = NULL;
    transfer->headers = NULL;
}

void transfer_deinit(struct transfer *transfer)
{
    stop(transfer);
    close_descriptor(&transfer->descriptor);
    buffer_deinit(&transfer->refusal);
    if (transfer->upload < 0)
        *transfer->bytes_in_flight -= transfer->done;
    transfer->done = transfer->mark = transfer->unwanted = 0;
}

static void add_credentials(struct transfer *transfer)
{
    const struct curl_functions *curl = transfer->curl;
    const struct http_policy *policy = transfer->request->policy;
    VECTOR_EACH (header, &policy->headers)
        transfer->headers =
            curl->curl_slist_append(transfer->headers, *header) ?: transfer->headers;
    curl->curl_easy_setopt(transfer->easy, CURLOPT_HTTPHEADER, transfer->headers);
    if (policy->signature) {
        curl->curl_easy_setopt(transfer->easy, CURLOPT_AWS_SIGV4, policy->signature);
        curl->curl_easy_setopt(transfer->easy, CURLOPT_USERNAME, policy->key);
        curl->curl_easy_setopt(transfer->easy, CURLOPT_PASSWORD, policy->secret);
    }
}

/* libcurl would send custom headers on to any host, so redirects are followed here. */
static void send_request(struct transfer *transfer, const char *url)
{
    const struct curl_functions *curl = transfer->curl;
    transfer_deinit(transfer);
    transfer->mark_time = clock_seconds();
    transfer->error.kind = ERROR_NONE;
    CURL *easy = transfer->easy = curl->curl_easy_init();
    if (!easy) {
        error_set_memory(&transfer->error);
        return;
    }
    curl->curl_easy_setopt(easy, CURLOPT_URL, url);
    curl->curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR,
                           transfer->redirects ? "http,https" : "http,https,file");
    curl->curl_easy_setopt(easy, CURLOPT_SHARE, transfer->share);
    curl->curl_easy_setopt(easy, CURLOPT_SOCKOPTFUNCTION, on_socket);
    curl->curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    curl->curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
    curl->curl_easy_setopt(easy, CURLOPT_USERAGENT, "gsymfs/" GSYMFS_VERSION);
    curl->curl_easy_setopt(easy, CURLOPT_ACCEPT_ENCODING, "");
    curl->curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_MILLISECONDS);
    curl->curl_easy_setopt(easy, CURLOPT_BUFFERSIZE, (long)(256 * KIB));
    curl->curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, on_data);
    curl->curl_easy_setopt(easy, CURLOPT_WRITEDATA, transfer);
    curl->curl_easy_setopt(easy, CURLOPT_NOBODY, (long)transfer->request->is_probe);
    if (transfer->upload >= 0) {
        curl->curl_easy_setopt(easy, CURLOPT_UPLOAD, 1L);
        curl->curl_easy_setopt(easy, CURLOPT_INFILESIZE_LARGE, (curl_off_t)transfer->upload_size);
        curl->curl_easy_setopt(easy, CURLOPT_READFUNCTION, on_read);
        curl->curl_easy_setopt(easy, CURLOPT_READDATA, transfer);
        curl->curl_easy_setopt(easy, CURLOPT_SEEKFUNCTION, on_seek);
        curl->curl_easy_setopt(easy, CURLOPT_SEEKDATA, transfer);
    }
    if (url_is_of_server(curl, transfer->server, url))
        add_credentials(transfer);
    if (transfer->send_at == 0)
        curl->curl_multi_add_handle(transfer->multi, easy);
}

static void send_first_request(struct transfer *transfer)
{
    char *url = url_below(transfer->curl, transfer->server, transfer->request->path);
    transfer->redirects = 0;
    if (url) {
        send_request(transfer, url);
    } else {
        stop(transfer);
        error_set(&transfer->error, ERROR_UNREACHABLE, "its URL is malformed");
    }
    transfer->curl->curl_free(url);
}

static double hasty_limit(const struct http_request *request, bool was_silent)
{
    const double limit = request->policy->fallback_limit;
    if (!request->has_fallback)
        return 0;
    if (was_silent && (limit == 0 || limit > SECONDS_AFTER_A_SILENCE))
        return SECONDS_AFTER_A_SILENCE;
    return limit;
}

static const char *download_path(const struct transfer *transfer)
{
    const struct http_request *request = transfer->request;
    return transfer->upload < 0 && !request->is_probe && !request->is_for_writer ? request->path
                                                                                 : NULL;
}

static bool may_ask(struct transfer *transfer)
{
    return server_may_be_asked(transfer->server, download_path(transfer),
                               transfer->request->has_fallback, &transfer->error);
}

void transfer_start(struct transfer *transfer)
{
    const bool was_silent = server_health(transfer->server).silences != 0;
    transfer->start = clock_seconds();
    transfer->reply = REPLY_FAILURE;
    transfer->hasty_limit = hasty_limit(transfer->request, was_silent);
    if (may_ask(transfer))
        send_first_request(transfer);
}

static void conclude(struct transfer *transfer, struct verdict verdict)
{
    stop(transfer);
    transfer->reply = verdict.reply;
    verdict.path = download_path(transfer);
    verdict.error = &transfer->error;
    verdict.seconds = clock_seconds() - transfer->start;
    server_record(transfer->server, &verdict);
}

/* Another request may have begun a rest during the pause. */
static void send_retry(struct transfer *transfer)
{
    transfer->send_at = 0;
    transfer->mark_time = clock_seconds();
    if (may_ask(transfer))
        transfer->curl->curl_multi_add_handle(transfer->multi, transfer->easy);
    else
        stop(transfer);
}

static bool is_past(double seconds, double limit)
{
    return limit > 0 && seconds > limit;
}

void transfer_check_time(struct transfer *transfer)
{
    const double now = clock_seconds();
    const struct http_policy *policy = transfer->request->policy;
    if (transfer->send_at > 0) {
        if (now >= transfer->send_at)
            send_retry(transfer);
        return;
    }
    if (transfer->unwanted) {
        if (is_past(now - transfer->mark_time, UNWANTED_SECONDS))
            transfer_finish(transfer, CURLE_WRITE_ERROR);
        return;
    }
    if (transfer->done >= transfer->mark + STALL_BYTES) {
        transfer->mark = transfer->done;
        transfer->mark_time = now;
    }
    const bool is_stalled = is_past(now - transfer->mark_time, policy->stall_limit);
    const bool is_late = is_past(now - transfer->start, policy->time_limit);
    if (!is_stalled && !is_late && !is_past(now - transfer->mark_time, transfer->hasty_limit))
        return;
    error_set(&transfer->error, ERROR_UNREACHABLE, "timed out after %.0f s", now - transfer->start);
    if (is_late && !is_stalled && transfer->mark > 0)
        conclude(transfer, (struct verdict){.reply = REPLY_FAILURE, .blame = BLAME_UNCLEAR});
    else
        conclude(transfer,
                 (struct verdict){.reply = REPLY_SILENCE, .was_hasty = !is_stalled && !is_late});
}

static bool follow_redirect(struct transfer *transfer, long status)
{
    const char *location = NULL;
    transfer->curl->curl_easy_getinfo(transfer->easy, CURLINFO_REDIRECT_URL, &location);
    if (status < HTTP_REDIRECT || status >= HTTP_BAD_REQUEST || !location ||
        transfer->redirects++ == MAX_REDIRECTS)
        return false;
    CLEANUP(free_string) char *url = strdup(location);
    if (url)
        send_request(transfer, url);
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): the analyzer does not know CLEANUP. */
    return url != NULL;
}

static enum reply judge_body(struct transfer *transfer)
{
    const struct http_request *request = transfer->request;
    if (transfer->upload >= 0 || request->is_probe)
        return REPLY_HIT;
    if (transfer->descriptor < 0)
        error_set(&transfer->error, ERROR_DAMAGED, "it is empty");
    else if (!request->check ||
             request->check(request->check_context, transfer->descriptor, &transfer->error))
        return REPLY_HIT;
    error_prefix(&transfer->error, "its reply was refused");
    if (transfer->error.kind == ERROR_NOT_FOUND)
        return REPLY_MISS;
    transfer->error.kind = request->is_for_writer ? ERROR_DAMAGED : ERROR_UNREACHABLE;
    return REPLY_FAILURE;
}

/* The request's owner may know better what a status means. */
static enum reply judge_refusal(struct transfer *transfer, long status)
{
    const struct http_request *request = transfer->request;
    if (request->explain && status) {
        struct curl_header *region = NULL;
        transfer->curl->curl_easy_header(transfer->easy, "x-amz-bucket-region", 0, CURLH_HEADER, -1,
                                         &region);
        const struct http_refusal refusal = {status, buffer_string(&transfer->refusal),
                                             region ? region->value : NULL};
        request->explain(request->explain_context, &refusal, &transfer->error);
    }
    return transfer->error.kind == ERROR_NOT_FOUND ? REPLY_MISS : REPLY_FAILURE;
}

/* Messages never quote libcurl's own, which can hold a URL with its secrets. */
static enum reply judge(struct transfer *transfer, CURLcode code, long status, bool *may_retry)
{
    if (transfer->error.kind != ERROR_NONE)
        return REPLY_FAILURE;
    if (code == CURLE_FILE_COULDNT_READ_FILE || status == HTTP_NOT_FOUND || status == HTTP_GONE) {
        error_set(&transfer->error, ERROR_NOT_FOUND, "not found%s", status ? " (HTTP 404)" : "");
        return judge_refusal(transfer, status);
    }
    if (status == HTTP_TOO_LARGE) {
        fail_too_large(transfer);
        return REPLY_FAILURE;
    }
    if (!is_success(transfer, status)) {
        error_set(&transfer->error, ERROR_UNREACHABLE, "HTTP %ld%s", status,
                  transfer->redirects > MAX_REDIRECTS ? ", after too many redirects" : "");
        *may_retry = status >= HTTP_SERVER_ERROR;
        return judge_refusal(transfer, status);
    }
    if (code == CURLE_OK)
        return judge_body(transfer);
    error_set(&transfer->error, ERROR_UNREACHABLE, "%s", transfer->curl->curl_easy_strerror(code));
    const bool is_silent = code == CURLE_OPERATION_TIMEDOUT || code == CURLE_COULDNT_CONNECT ||
                           code == CURLE_COULDNT_RESOLVE_HOST;
    *may_retry = !is_silent;
    return is_silent && transfer->redirects == 0 ? REPLY_SILENCE : REPLY_FAILURE;
}

/* libcurl reads both forms of Retry-After: seconds, and a date. */
static double retry_after(const struct transfer *transfer, long status)
{
    curl_off_t seconds = 0;
    transfer->curl->curl_easy_getinfo(transfer->easy, CURLINFO_RETRY_AFTER, &seconds);
    return status >= HTTP_BAD_REQUEST && seconds > 0 ? (double)seconds : 0;
}

/* elfutils' server answers 503 for one file that it cannot unpack, so that alone proves little. */
static enum blame blame_failure(const struct transfer *transfer, long status)
{
    const enum error_kind kind = transfer->error.kind;
    if (status == HTTP_TOO_MANY_REQUESTS || retry_after(transfer, status) > 0)
        return BLAME_SERVER;
    if (kind == ERROR_LIMIT)
        return BLAME_SIZE;
    if (kind == ERROR_SYSTEM || kind == ERROR_BUSY || starts_with(transfer->server->base, "file:"))
        return BLAME_NONE;
    if (status == HTTP_FORBIDDEN && transfer->request->policy->hides_misses)
        return BLAME_FILE;
    return BLAME_UNCLEAR;
}

/* A server whose last request failed too gets no second try. */
static bool retry(struct transfer *transfer)
{
    if (transfer->attempts == transfer->request->policy->retries ||
        server_health(transfer->server).failures)
        return false;
    transfer->attempts++;
    transfer->send_at =
        clock_seconds() + with_jitter(PAUSE_STEP * MIN(transfer->attempts, MAX_PAUSE_STEPS));
    send_first_request(transfer);
    return true;
}

/* The server is making the file. The time limit is for the download that follows. */
static void poll_again(struct transfer *transfer)
{
    if (transfer->polls++ == MAX_POLLS) {
        error_set(&transfer->error, ERROR_UNREACHABLE, "the server is still making it");
        conclude(transfer, (struct verdict){.reply = REPLY_FAILURE, .blame = BLAME_FILE});
        return;
    }
    transfer->start = clock_seconds();
    transfer->send_at = transfer->start + PAUSE_STEP;
    send_first_request(transfer);
}

void transfer_finish(struct transfer *transfer, CURLcode code)
{
    const long status = status_of(transfer);
    if (follow_redirect(transfer, status))
        return;
    if (status == HTTP_ACCEPTED && transfer->upload < 0) {
        poll_again(transfer);
        return;
    }
    bool may_retry = false;
    struct verdict verdict = {.reply = judge(transfer, code, status, &may_retry)};
    if (verdict.reply == REPLY_FAILURE) {
        verdict.blame = blame_failure(transfer, status);
        verdict.retry_after = retry_after(transfer, status);
    }
    if (!may_retry || verdict.blame == BLAME_SERVER || !retry(transfer))
        conclude(transfer, verdict);
}
