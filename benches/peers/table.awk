# Turns targets.tsv and a file of figures (row, who, value, unit) into Markdown tables.

BEGIN { FS = "\t" }

FNR == NR {
    if (/^#/) next
    targets++
    row[targets] = $1
    target[targets] = $2
    peer_row[targets] = $3 == "" ? $1 : $3
    named_peer[targets] = $4
    compared[$1]
    next
}

NF != 4 { next }

# A figure named ROW:DETAIL goes into the second table, which has a line for each row and side.
split($1, part, ":") == 2 {
    if (!((part[1], $2) in detailed))
        side[++sides] = part[1] SUBSEP $2
    detailed[part[1], $2]
    detail[part[1], $2, part[2]] = $3 + 0
    next
}

{
    value[$1, $2] = $3 + 0
    unit[$1] = $4
    if ($2 != "taskloom" && (!($1 in fastest) || ratio($3, value[$1, fastest[$1]], $4) > 1))
        fastest[$1] = $2
    if (!($1 in compared))
        alone[++alone_count] = $0
}

END {
    line("Row", "taskloom", "Fastest peer", "Its figure", "Ratio", "Target", "Result")
    line("---", "---:", "---", "---:", "---:", "---:", "---")
    for (i = 1; i <= targets; i++)
        if (row[i] in unit)
            compare(row[i], peer_row[i], named_peer[i], target[i])
    for (i = 1; i <= alone_count; i++) {
        split(alone[i], field)
        if (field[2] == "taskloom")
            line(field[1], figure(field[3], field[4]))
        else
            line(field[1], "", field[2], figure(field[3], field[4]))
    }
    if (sides)
        details()
}

function details(    format, i, name) {
    format = "| %-24s | %-15s | %7s | %12s | %11s | %10s | %10s | %10s |\n"
    print "\nRound trips and CPU are for each task.\n"
    printf format, "Row", "Side", "Tasks/s", "Round trips", "Server, us", "Nodes, us", "Proxy, us", "Delay, ms"
    printf format, "---", "---", "---:", "---:", "---:", "---:", "---:", "---:"
    for (i = 1; i <= sides; i++) {
        split(side[i], name, SUBSEP)
        printf format, name[1], name[2], int(detail[side[i], "rate"]), detail[side[i], "trips"],
            detail[side[i], "server"], detail[side[i], "nodes"], detail[side[i], "proxy"], detail[side[i], "delay"]
    }
}

function compare(name, against, peer, goal,    ours, theirs, times, result) {
    if (peer == "" && (against in fastest))
        peer = fastest[against]
    if ((name, "taskloom") in value)
        ours = figure(value[name, "taskloom"], unit[name])
    if ((against, peer) in value)
        theirs = figure(value[against, peer], unit[against])
    if (ours != "" && theirs != "")
        times = ratio(value[name, "taskloom"], value[against, peer], unit[name])
    if (ours != "" && goal ~ /^[<>]/)
        result = is_within(value[name, "taskloom"], goal) ? "met" : "missed"
    else if (times == "")
        result = "not run"
    else if (goal != "-")
        result = times >= goal + 0 ? "met" : "missed"
    # Rounded down, so that a near miss never reads as the target.
    if (times != "")
        times = sprintf("%.2fx", int(times * 100 + 1e-9) / 100)
    line(name, ours, peer, theirs, times, goal == "-" ? "" : goal ~ /^[<>]/ ? goal : goal "x", result)
}

# Whether an amount meets a bound such as >=98 or <50.
function is_within(amount, bound) {
    return bound ~ /^>=/ ? amount >= substr(bound, 3) + 0 : amount < substr(bound, 2) + 0
}

# How many times better a is than b: less is better for a time, and for idle traffic.
function ratio(a, b, in_unit) {
    if (in_unit ~ /^(us|ms|trips\/s|B\/s)$/)
        return a > 0 ? b / a : ""
    return b > 0 ? a / b : ""
}

function figure(amount, in_unit) {
    if (in_unit != "/s") return (amount + 0) " " in_unit
    if (amount >= 1e6) return sprintf("%.2fM/s", amount / 1e6)
    if (amount >= 1e3) return sprintf("%.1fk/s", amount / 1e3)
    return sprintf("%.0f/s", amount)
}

function line(name, ours, peer, theirs, times, goal, result) {
    printf "| %-24s | %13s | %-24s | %13s | %7s | %6s | %-7s |\n", name, ours, peer, theirs, times, goal, result
}
