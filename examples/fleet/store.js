// Answers a store's names from a mount, for nginx.conf. An ID's report has `store` only if its
// result is full, and the name in that spells the result's revision and options.
import fs from "fs";

// The rest of a report names paths.
const FACTS = ["build_id", "arch", "segments", "section_bases", "counts", "apple"];

// These concern one ID. A 502 would make the client leave the whole store alone for a while.
const MISSES = ["ENOENT", "EIO", "EFBIG"];

function serve(request) {
    const file = `/${request.variables.id}.gsym`;
    let report;
    try {
        report = JSON.parse(fs.readFileSync(`${request.variables.document_root}${file}.json`, "utf8"));
    } catch (error) {
        if (error.code !== "ENOENT")
            request.error(`${file}: ${error.message}`);
        return request.return(MISSES.includes(error.code) ? 404 : 502);
    }
    if (report.store && request.uri === `/${report.store.name}`)
        return request.internalRedirect(file);
    if (!report.store || request.uri !== `/${report.store.name}.json`)
        return request.return(404);
    const facts = {xxh3: report.store.xxh3};
    FACTS.forEach(key => { facts[key] = report[key]; });
    request.return(200, JSON.stringify(facts));
}

export default {serve};
