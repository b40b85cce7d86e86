#include "discovery/files/writers.h"

#include "discovery/files/mounts.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>

/*
 * A read lease is refused while the file is open for writing. NFS and SMB also refuse one that
 * their server has not granted. A writer that comes while the lease is held raises a signal, and
 * the usual SIGIO would end this process.
 */
bool is_open_for_writing(int descriptor)
{
    if (!is_on_local_filesystem(descriptor) || fcntl(descriptor, F_SETSIG, SIGURG) != 0)
        return false;
    if (fcntl(descriptor, F_SETLEASE, F_RDLCK) != 0)
        return errno == EAGAIN;
    fcntl(descriptor, F_SETLEASE, F_UNLCK);
    return false;
}
