# Judges the guests' rows, as scenes.sh describes, and prints them. Errors are % of the scene's limit.
function error(name) { return 100 * (row[name] - row["truth"]) / row["limit"] }

function fault(    drift) {
    if (row["end"] == "FAILED") return "the scene failed"
    if (row["end"] == "held") return ""
    drift = 100 * (row["live"] - row["replay"]) / row["limit"]
    if (row["allow"] != "moving" && (drift > 1 || drift < -1)) return "the capture replays differently"
    if (error("membudget") > 0 && row["allow"] == "warned") return row["warnings"] > 0 ? "" : "no warning"
    if (error("membudget") > 0 && row["allow"] != "unseen") return "OVER-PROMISE"
    if (error("membudget") < -2 && row["allow"] !~ /low|moving/) return "too low"
    return ""
}

BEGIN { figures = split("membudget libuv sysinfo", names) }
$1 == "finished" { next }
{
    split("", row)
    for (at = 2; at <= NF; at++) { split($at, pair, "="); row[pair[1]] = pair[2] }
    line = sprintf("%-20s", $1)
    if ("truth" in row) {
        measured++
        line = line sprintf(" %-7s at %5.1f MiB", row["end"], row["truth"] / 2^20)
        for (at = 1; at <= figures; at++) {
            if (!(names[at] in row)) continue
            line = line sprintf("  %s %+6.1f%%", names[at], error(names[at]))
            over[names[at]] += error(names[at]) > (at == 1 ? 0 : 2)
        }
    } else line = line substr($0, length($1) + 1)
    verdict = fault()
    print line (verdict == "" ? "" : "  <- " verdict)
    if (verdict == "") passed++; else failed++
}
END {
    for (at = 1; at <= figures; at++)
        if (names[at] in over)
            printf "%s over-promises%s in %d of %d\n", names[at], at == 1 ? "" : " by over 2%", over[names[at]], measured
    printf "kernel: %d passed, %d failed\n", passed, failed
    exit failed || !passed
}
