# shellcheck shell=dash
# For tests/kernel/run: examples/llama under a limit, with the cgroup full of page cache.

warm() { cp /bin/tiny.gguf /disk/tmp && sync && limit a/leaf 128 && cache a/leaf 192; }

# shellcheck disable=SC2154
c_llama() {
    warm
    on a/leaf fit /disk/tmp --fill >/out
    tokens=$(awk '/^filled:/ { print $2 }' /out)
    grep -qx "context: $tokens tokens" /out
    before=$(kills)
    warm
    on a/leaf fit /disk/tmp --fill $((tokens * 5 / 4)) >/dev/null || [ $? = 137 ]
    [ "$(kills)" -gt "$before" ]
    echo "filled=$tokens killed_at=$((tokens * 5 / 4))"
}
