__attribute__((reqd_work_group_size(64, 1, 1)))
kernel void hash_loop(global const uint *keys, global uint *hashes, uint n, uint rounds) {
    uint i = get_global_id(0);
    if (i < n) {
        uint h = keys[i];
        for (uint r = 0; r < rounds; r++) {
            h = (h ^ (h >> 16)) * 0x85EBCA6Bu;
            h = (h ^ (h >> 13)) * 0xC2B2AE35u + r;
        }
        hashes[i] = h;
    }
}
