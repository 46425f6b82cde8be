#include "ruby/thread_peer.h"

char *ruby_thread_peer(const struct ruby *ruby, struct peers *peers, uint64_t address, pid_t tid)
{
    const int descriptor = tid ? -1 : ruby_parked_descriptor(ruby, address);
    struct read_work work;

    if ((!tid && descriptor < 0) || !read_work_begin(&work, ruby->memory.account))
        return NULL;

    char *peer = tid ? peers_of_thread(peers, tid) : peers_of_descriptor(peers, descriptor);
    read_work_end(&work);
    return peer;
}
