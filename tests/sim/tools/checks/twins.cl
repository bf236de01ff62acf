// Each buggy kernel is followed by its clean twin. All run as 2 workgroups of 64, with 128 ints in
// each buffer, in[i] == i and n == 64.
#define KERNEL(name) kernel void name(global int *out, global const int *in, int n)
#define G ((int)get_global_id(0))
#define L ((int)get_local_id(0))
#define LOCAL_BARRIER barrier(CLK_LOCAL_MEM_FENCE)

KERNEL(missing_barrier) {
    local int tile[64];
    tile[L] = 0;
    LOCAL_BARRIER;
    tile[in[L]] = in[G];
    out[G] = tile[63 - L];
}
KERNEL(missing_barrier_clean) {
    local int tile[64];
    tile[in[L]] = in[G];
    LOCAL_BARRIER;
    out[G] = tile[63 - L];
}

KERNEL(lockstep) {
    local int tile[64];
    tile[L] = in[G];
    LOCAL_BARRIER;
    tile[L] += tile[L ^ 1];
    LOCAL_BARRIER;
    out[G] = tile[63 - L];
}
KERNEL(lockstep_clean) {
    local int tile[64];
    tile[L] = in[G];
    LOCAL_BARRIER;
    int other = tile[L ^ 1];
    LOCAL_BARRIER;
    tile[L] += other;
    LOCAL_BARRIER;
    out[G] = tile[63 - L];
}

KERNEL(global_race) { out[G / 2] = in[G]; }
KERNEL(global_race_clean) { if (G % 2) out[G / 2] = in[G]; }

KERNEL(between_groups) {
    out[G] = in[G];
    barrier(CLK_GLOBAL_MEM_FENCE);
    if (G == 64) out[G] = out[G - n];
}
KERNEL(between_groups_clean) {
    out[G] = in[G];
    barrier(CLK_GLOBAL_MEM_FENCE);
    if (G == 64) out[G] = out[G + n - 1];
}

KERNEL(wrong_fence) {
    out[G] = in[G];
    LOCAL_BARRIER;
    if (L == 0) out[G] = out[G + n - 1];
}
KERNEL(wrong_fence_clean) {
    out[G] = in[G];
    barrier(CLK_GLOBAL_MEM_FENCE);
    if (L == 0) out[G] = out[G + n - 1];
}

KERNEL(same_value) { out[in[G] / 2] = n; }
KERNEL(same_value_clean) { out[in[G]] = n; }

KERNEL(counter) { out[in[G] % 4] += G; }
KERNEL(counter_clean) { atomic_add(&out[in[G] % 4], G); }

KERNEL(atomic_and_plain) {
    local int total;
    if (L == 0) total = 0;
    LOCAL_BARRIER;
    atomic_add(&total, in[G]);
    out[G] = total;
}
KERNEL(atomic_and_plain_clean) {
    local int total;
    if (L == 0) total = 0;
    LOCAL_BARRIER;
    atomic_add(&total, in[G]);
    LOCAL_BARRIER;
    out[G] = total;
}

// The workgroup that comes last reads what the other one wrote.
KERNEL(message) {
    if (L) return;
    volatile global int *mail = out + 1;
    mail[G] = in[G] + 1;
    if (out[0]++ == 1) out[2] = mail[n - G];
}
KERNEL(message_clean) {
    if (L) return;
    volatile global int *mail = out + 1;
    mail[G] = in[G] + 1;
    mem_fence(CLK_GLOBAL_MEM_FENCE);
    if (atomic_inc(out) == 1) {
        mem_fence(CLK_GLOBAL_MEM_FENCE);
        out[2] = mail[n - G];
    }
}

KERNEL(global_read) { out[G] = in[G + 1]; }
KERNEL(global_read_clean) { out[G] = in[min(G + 1, 127)]; }

KERNEL(global_write) { out[G + n] = in[G]; }
KERNEL(global_write_clean) { if (G < n) out[G + n] = in[G]; }

KERNEL(local_bounds) {
    local int tile[64];
    tile[L] = in[G];
    LOCAL_BARRIER;
    out[G] = tile[L + n];
}
KERNEL(local_bounds_clean) {
    local int tile[64];
    tile[L] = in[G];
    LOCAL_BARRIER;
    out[G] = tile[(L + n) % 64];
}

KERNEL(local_neighbour) {
    local int a[64], b[64];
    a[L] = in[G], b[L] = G;
    LOCAL_BARRIER;
    out[G] = a[L + 1] * b[63 - L];
}
KERNEL(local_neighbour_clean) {
    local int a[64], b[64];
    a[L] = in[G], b[L] = G;
    LOCAL_BARRIER;
    out[G] = a[(L + 1) % 64] * b[63 - L];
}

KERNEL(private_bounds) {
    int own[256];
    for (int i = 0; i < 4 * n; i++) own[i] = i * G;
    out[G] = own[in[L] + 193];
}
KERNEL(private_bounds_clean) {
    int own[256];
    for (int i = 0; i < 4 * n; i++) own[i] = i * G;
    out[G] = own[in[L] + 192];
}

KERNEL(unset_local) {
    local int tile[64];
    if (L < n / 2) tile[L] = in[G];
    LOCAL_BARRIER;
    out[G] = tile[63 - L];
}
KERNEL(unset_local_clean) {
    local int tile[64];
    if (L < n / 2) tile[L] = in[G];
    LOCAL_BARRIER;
    out[G] = tile[L / 2];
}

KERNEL(unset_private) {
    int own[256];
    for (int i = 0; i < n; i++) own[i] = i * G;
    out[G] = own[in[G]];
}
KERNEL(unset_private_clean) {
    int own[256];
    for (int i = 0; i < n; i++) own[i] = i * G;
    out[G] = own[in[L]];
}

KERNEL(unset_branch) {
    local int flags[64];
    if (L < n / 2) flags[L] = in[G];
    LOCAL_BARRIER;
    for (int i = flags[63 - L] & 3; i < 4; i++) atomic_inc(out);
}
// It copies unset values, and never uses them.
KERNEL(unset_branch_clean) {
    local int flags[64], copy[64];
    if (L < n / 2) flags[L] = in[G];
    LOCAL_BARRIER;
    copy[L] = flags[63 - L];
    LOCAL_BARRIER;
    for (int i = copy[L | 32] & 3; i < 4; i++) atomic_inc(out);
}

KERNEL(barrier_in_if) {
    if (L < n / 8) barrier(CLK_GLOBAL_MEM_FENCE);
    out[G] = in[G];
}
KERNEL(barrier_in_if_clean) {
    if (G < n) barrier(CLK_GLOBAL_MEM_FENCE);
    out[G] = in[G];
}

KERNEL(early_return) {
    if (L >= n - 4) return;
    barrier(CLK_GLOBAL_MEM_FENCE);
    out[G] = in[G];
}
KERNEL(early_return_clean) {
    barrier(CLK_GLOBAL_MEM_FENCE);
    if (L >= n - 4) return;
    out[G] = in[G];
}

KERNEL(two_barriers) {
    if (L < n / 2) {
        atomic_inc(out);
        barrier(CLK_GLOBAL_MEM_FENCE);
        atomic_or(out + 1, L);
    } else {
        atomic_dec(out + 2);
        barrier(CLK_GLOBAL_MEM_FENCE);
        atomic_xor(out + 3, G);
    }
}
KERNEL(two_barriers_clean) {
    if (L < n / 2) atomic_inc(out); else atomic_dec(out + 2);
    barrier(CLK_GLOBAL_MEM_FENCE);
    if (L < n / 2) atomic_or(out + 1, L); else atomic_xor(out + 3, G);
}

KERNEL(division) { out[G] = (uint)n / (uint)in[G]; }
KERNEL(division_clean) { out[G] = (uint)n / (uint)(in[G] + 1); }

KERNEL(misaligned) { if (G < n) out[G] = *(global const int *)((global const char *)in + 4 * G + n / 32); }
KERNEL(misaligned_clean) { if (G < n) out[G] = *(global const int *)((global const char *)in + 4 * G + n / 16); }
