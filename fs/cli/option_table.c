#include "fs/cli/option_table.h"

#define AT(field) offsetof(struct options, field)

const struct option_row option_table[] = {
    {"output", 'o', FOR_WRITING, OPTION_TEXT, AT(output), "FILE", "where to write; - is standard output"},
    {"output-dir", 0, FOR_CONVERT | FOR_SEGMENT, OPTION_TEXT, AT(output_dir), "DIR", "the folder to write the files in"},
    {"recursive", 'r', FOR_CONVERT, OPTION_SWITCH, AT(recursive), NULL, "convert the binaries in folders"},
    {"size", 0, FOR_SEGMENT, OPTION_SIZE, AT(segment_size), "SIZE", "the most that one segment may hold"},
    {"debug", 0, FOR_CONVERT, OPTION_TEXT, AT(given[ROLE_DEBUG]), "FILE", "take the DWARF from this file or bundle"},
    {"symbols", 0, FOR_CONVERT, OPTION_TEXT, AT(given[ROLE_SYMBOLS]), "FILE", "take the symbols from this file"},
    {"supplementary", 0, FOR_CONVERT, OPTION_TEXT, AT(given[ROLE_SUPPLEMENTARY]), "FILE", "the dwz or DWARF 5 supplementary file"},
    {"dwp", 0, FOR_CONVERT, OPTION_TEXT, AT(given[ROLE_DWP]), "FILE", "the package of split DWARF"},
    {"arch", 0, FOR_CONVERT, OPTION_TEXT, AT(arch), "NAME", "the slice of a universal Mach-O file"},
    {"endian", 0, FOR_WRITING | FOR_SEGMENT, OPTION_CHOICE, AT(endian), "little|big", "the byte order (that of the input)"},
    {"demangle", 'C', FOR_LOOKUP, OPTION_SWITCH, AT(demangle), NULL, "demangle C++ and Rust names"},
    {"pin", 0, FOR_CACHE_COMMAND, OPTION_SWITCH, AT(pin), NULL, "with add: never evict these results"},
    {"all", 0, FOR_CACHE_COMMAND, OPTION_SWITCH, AT(all), NULL, "with remove: every result that is not pinned"},

    {"foreground", 'f', FOR_MOUNT, OPTION_SWITCH, AT(foreground), NULL, "stay in the foreground, and log to standard error"},
    {NULL, 'o', FOR_MOUNT, OPTION_MOUNT_LIST, 0, "NAME[=VALUE],...", "any of these flags, as fstab gives them"},
    {"allow-other", 0, FOR_MOUNT, OPTION_SWITCH, AT(service.sources.is_shared), NULL, "let other users reach the mount"},
    {"root", 0, FOR_MOUNT, OPTION_TEXT, AT(service.root), "DIR", "the tree that path names refer to (/)"},
    {"no-paths", 0, FOR_MOUNT, OPTION_SWITCH, AT(service.no_paths), NULL, "serve IDs only"},
    {"hide-paths", 0, FOR_MOUNT, OPTION_SWITCH, AT(service.hide_paths), NULL, "list only IDs at the top; paths still open"},
    {"exact-size", 0, FOR_MOUNT, OPTION_SWITCH, AT(service.exact_size), NULL, "convert on stat, for tar and rsync"},
    {"max-wait", 0, FOR_MOUNT, OPTION_SECONDS, AT(service.max_wait), "SECONDS", "how long a caller waits; 0 is for ever (300)"},
    {"miss-ttl", 0, FOR_MOUNT, OPTION_SECONDS, AT(service.sources.miss_ttl), "SECONDS", "how long a miss is remembered (60)"},

    {"cache", 0, FOR_CACHE, OPTION_TEXT, AT(service.cache), "FILE", "the cache (/var/cache/gsymfs/cache.db for root)"},
    {"cache-size", 0, FOR_CACHE, OPTION_SIZE, AT(service.cache_size), "SIZE", "the most that the cache may hold (10G)"},
    {"jobs", 'j', FOR_SERVICE | FOR_CONVERT, OPTION_COUNT, AT(service.jobs), "N", "conversions at a time (the processors, at least 2)"},
    {"max-job-time", 0, FOR_SERVICE, OPTION_SECONDS, AT(service.max_job_time), "SECONDS", "how long a conversion may run; 0 is for ever (900)"},
    {"max-job-memory", 0, FOR_SERVICE, OPTION_SIZE, AT(service.max_job_memory), "SIZE", "the memory that a conversion may map (32G)"},
    {"remote", 0, FOR_SERVICE, OPTION_TEXT, AT(service.sources.remote), "URL", "a shared store: s3://BUCKET/PREFIX, or HTTP"},
    {"remote-write", 0, FOR_SERVICE, OPTION_SWITCH, AT(service.remote_write), NULL, "upload full results of IDs to that store"},

    {"debug-dir", 0, FOR_SOURCES, OPTION_LIST, AT(service.sources.debug_dirs), "DIR", "a tree of debug files; may repeat (/usr/lib/debug)"},
    {"scan", 0, FOR_SOURCES, OPTION_LIST, AT(service.sources.scan_dirs), "DIR", "any tree of binaries and dSYMs; may repeat"},
    {"debuginfod", 0, FOR_SOURCES, OPTION_LIST, AT(service.sources.debuginfod_urls), "URL|system", "a server to ask; may repeat ($DEBUGINFOD_URLS)"},
    {"no-debuginfod", 0, FOR_SOURCES, OPTION_SWITCH, AT(service.sources.no_debuginfod), NULL, "ask no server"},
    {"no-discovery", 0, FOR_SOURCES, OPTION_SWITCH, AT(service.sources.no_discovery), NULL, "search for nothing outside the input"},
    {"max-download", 0, FOR_SOURCES, OPTION_SIZE, AT(service.sources.max_download), "SIZE", "the largest download (1G)"},
    {"max-debugdata", 0, FOR_SOURCES, OPTION_SIZE, AT(service.output.max_debugdata), "SIZE", "the largest unpacked .gnu_debugdata (1G)"},

    {"gsym-version", 0, FOR_OUTPUT | FOR_WRITING | FOR_SEGMENT, OPTION_CHOICE, AT(service.output.gsym_version), "1|2", "the format's version (1, or that of a GSYM input)"},
    {"no-dwarf", 0, FOR_OUTPUT, OPTION_SWITCH, AT(service.output.no_dwarf), NULL, "use symbols only"},
    {"no-symbols", 0, FOR_OUTPUT, OPTION_SWITCH, AT(service.output.no_symbols), NULL, "use DWARF only"},
    {"no-inline", 0, FOR_OUTPUT, OPTION_SWITCH, AT(service.output.no_inline), NULL, "leave out inlined calls"},
    {"call-sites", 0, FOR_OUTPUT, OPTION_SWITCH, AT(service.output.call_sites), NULL, "add call sites"},
    {"merged-functions", 0, FOR_OUTPUT, OPTION_SWITCH, AT(service.output.merged_functions), NULL, "add the functions folded to one address"},
    {"threads", 0, FOR_OUTPUT, OPTION_COUNT, AT(service.output.threads), "N", "threads for one conversion (the processors)"},

    {"json", 0, FOR_JSON, OPTION_SWITCH, AT(json), NULL, "print JSON"},
    {"quiet", 'q', FOR_QUIET, OPTION_SWITCH, AT(quiet), NULL, "print errors only"},
    {"verbose", 'v', FOR_CONVERT, OPTION_SWITCH, AT(verbose), NULL, "also print each place tried"},
    {"help", 'h', UINT32_MAX, OPTION_SWITCH, AT(help), NULL, "print this text"},
    {0},
};
