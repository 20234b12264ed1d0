/* gpu.h for a build without the CUDA Toolkit. No port ever opens, so most of it is never used. */
#include "client/lib/gpu.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

int gpu_port_open(struct gpu_port **port, int ordinal, struct error *err)
{
    return error_set(err, ERROR_UNSUPPORTED,
                     "this Stoker was built without the CUDA Toolkit; install the wheel, or build "
                     "it again where cuda.h is found");
}

void gpu_port_close(struct gpu_port *port)
{
}

void gpu_loan_drop(struct gpu_loan *loan)
{
}

int gpu_port_ordinal(const struct gpu_port *port)
{
    abort();
}

const struct gpu_id *gpu_port_id(const struct gpu_port *port)
{
    abort();
}

int gpu_port_import(struct gpu_port *port, const Pb__Ready *ready, int fd, struct error *err)
{
    abort();
}

void gpu_port_forget_slots(struct gpu_port *port)
{
    abort();
}

int gpu_port_collect(struct gpu_port *port, bool urgent, struct error *err)
{
    abort();
}

int gpu_port_borrow(struct gpu_port *port, struct lease *lease, uint64_t size,
                    struct gpu_loan **loan, void **address, struct error *err)
{
    abort();
}
