#include "fs/cli/command.h"
#include "fs/http/serving.h"
#include "fs/mount/keeper/readiness.h"

static void announce(void)
{
    announce_ready(-1);
}

static enum status run(struct options *options)
{
    if (!options->service.listen.address)
        return complain_of_usage(&serve_command, "give --listen PORT, or --listen ADDRESS:PORT");
    return serve_http(&options->service, announce) ? STATUS_DONE : STATUS_FAILED;
}

const struct command serve_command = {
    .name = "serve",
    .summary = "look up, symbolize and take uploads over HTTP, with no mount",
    .usage = "serve --listen [ADDRESS:]PORT [OPTION]...",
    .details =
        "Stays in the foreground until SIGTERM, which lets requests finish. A port alone is on\n"
        "loopback; any other address needs --token-file or --public. TLS is a proxy's job.\n\n"
        "  GET  /<build-id>.gsym      and its .json, .info and .debug; also for --remote\n"
        "  GET  /lines/buildid/...    small debug files, for DEBUGINFOD_URLS=URL/lines\n"
        "  POST /lookup               addresses and offsets in modules, as JSON\n"
        "  POST /symbolize            a log, a crash report, a core or a profile\n"
        "  POST /upload               what `gsymfs cache add` takes\n"
        "  GET  /health, /metrics, /misses\n\n"
        "Examples:\n"
        "  gsymfs serve --listen 8002 --scan /srv/symbols\n"
        "  gsymfs serve --listen 0.0.0.0:8002 --token-file read --upload-token-file write \\\n"
        "      --remote s3://symbols/fleet\n",
    .groups = FOR_HTTP | FOR_WAITING | FOR_CACHE | FOR_SERVICE | FOR_SOURCES | FOR_OUTPUT,
    .run = run,
};
