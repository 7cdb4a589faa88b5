# Turns targets.tsv and a file of figures (row, who, value, unit) into a Markdown table.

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
}

function compare(name, against, peer, goal,    ours, theirs, times, result) {
    if (peer == "" && (against in fastest))
        peer = fastest[against]
    if ((name, "taskloom") in value)
        ours = figure(value[name, "taskloom"], unit[name])
    if ((against, peer) in value)
        theirs = figure(value[against, peer], unit[against])
    if (ours == "" || theirs == "") {
        result = "not run"
    } else {
        times = ratio(value[name, "taskloom"], value[against, peer], unit[name])
        if (goal != "-")
            result = times >= goal + 0 ? "met" : "missed"
        # Rounded down, so that a near miss never reads as the target.
        times = sprintf("%.2fx", int(times * 100 + 1e-9) / 100)
    }
    line(name, ours, peer, theirs, times, goal == "-" ? "" : goal "x", result)
}

# How many times better a is than b: less is better for a latency.
function ratio(a, b, in_unit) {
    return in_unit == "us" ? b / a : a / b
}

function figure(amount, in_unit) {
    if (in_unit != "/s") return (amount + 0) " " in_unit
    if (amount >= 1e6) return sprintf("%.2fM/s", amount / 1e6)
    if (amount >= 1e3) return sprintf("%.1fk/s", amount / 1e3)
    return sprintf("%.0f/s", amount)
}

function line(name, ours, peer, theirs, times, goal, result) {
    printf "| %-22s | %11s | %-24s | %10s | %7s | %6s | %-7s |\n", name, ours, peer, theirs, times, goal, result
}
