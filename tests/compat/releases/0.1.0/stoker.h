/* libstoker: batches of training images from the Stoker daemon.
 *
 * A function that returns stoker_status leaves a message for stoker_error_message() when it fails.
 * The library starts no thread, handles no signal, and never prints or exits.
 *
 * Calls that wait take `timeout_ms` (negative: no limit). They return STOKER_AGAIN when it runs
 * out or a signal arrives. Nothing is lost: call again to go on waiting. Whatever the limit, they
 * fail once the daemon has been frozen for $STOKER_SILENCE_SECONDS, 60 by default.
 *
 * Use a loader from one thread at a time. Batches, and datasets once listed, may be used and
 * released from any thread. */
#ifndef STOKER_H
#define STOKER_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

typedef struct stoker_options stoker_options;
typedef struct stoker_dataset stoker_dataset;
typedef struct stoker_check stoker_check;
typedef struct stoker_loader stoker_loader;
typedef struct stoker_batch stoker_batch;
typedef struct stoker_tensor stoker_tensor;

/* Failures are negative. Later releases may add more of them. */
typedef enum stoker_status {
    STOKER_OK = 0,
    STOKER_AGAIN = 1,              /* not done yet */
    STOKER_END = 2,                /* the pass has no more batches */
    STOKER_ERROR_ARGUMENT = -1,    /* a wrong option, operation or saved state */
    STOKER_ERROR_UNSUPPORTED = -2, /* something that this build or this daemon cannot do */
    STOKER_ERROR_DATASET = -3,     /* the dataset as a whole cannot be used */
    STOKER_ERROR_SAMPLE = -4,      /* one file is bad; see stoker_error_path() */
    STOKER_ERROR_MEMORY = -5,      /* over the daemon's budget, or out of memory */
    STOKER_ERROR_SYSTEM = -6,      /* a system call failed, retries included */
    STOKER_ERROR_DAEMON = -7,      /* no daemon can be reached, or it refuses this client */
    STOKER_ERROR_PROTOCOL = -8,    /* the other end sent something malformed */
    STOKER_ERROR_DEVICE = -9,      /* the GPU or its driver */
} stoker_status;

typedef enum stoker_dtype {
    STOKER_FLOAT16 = 0,
    STOKER_BFLOAT16 = 1,
    STOKER_FLOAT32 = 2,
    STOKER_UINT8 = 3,
    STOKER_INT64 = 4,
    STOKER_BOOL = 5, /* one byte, 0 or 1 */
} stoker_dtype;

/* The release of this library, such as "0.1.0". */
const char *stoker_version(void);

/* This thread's last failure, valid until its next one. The path names the bad file after
 * STOKER_ERROR_SAMPLE and is "" otherwise. Both hold file names as they are, in any bytes. */
const char *stoker_error_message(void);
const char *stoker_error_path(void);

/* Takes the warning of this thread's last long wait (a silent daemon, a read that does not return),
 * or returns NULL. Look after STOKER_AGAIN. A loader's go to stoker_loader_take_warning() instead.
 */
const char *stoker_take_warning(void);

/* ---- Options ----
 *
 *   batch_size  required by loaders   rank, world_size  0, 1
 *   shuffle     false | true          seed              0 to 2^64 - 1
 *   drop_last   false | true          pad               true | false
 *   dtype       float16 | bfloat16 | float32 | uint8
 *   layout      NHWC | NCHW           ragged            false | true
 *   on_error    raise | replace       device            cpu | cuda | cuda:N
 *   compute     auto | cpu | gpu      cache             auto | none | memory | disk
 *   decode      exact | fast
 *   color       rgb | bgr | gray      exif_orientation  false | true
 *   truncated   error | accept
 *   socket      a path; by default $STOKER_SOCKET, else a daemon is found or started
 *
 * The first value is the default. Whatever takes options copies them, and takes NULL for none. */

stoker_options *stoker_options_new(void); /* NULL when out of memory */
stoker_status stoker_options_set(stoker_options *options, const char *name, const char *value);
void stoker_options_free(stoker_options *options);

/* ---- Datasets ---- */

/* A folder with one subfolder of images per class. The daemon lists it: the dataset is usable once
 * stoker_dataset_wait() has returned STOKER_OK. Of the options, only `socket` matters. */
stoker_status stoker_dataset_from_folder(const char *root, const stoker_options *options,
                                         stoker_dataset **dataset);
stoker_status stoker_dataset_wait(stoker_dataset *dataset, int timeout_ms);

/* The same, with labels by the place of each folder's name in `classes`: names back to back, each
 * ended by a NUL. A class may be missing or empty, but a folder that is not named is an error. */
stoker_status stoker_dataset_from_classes(const char *root, const char *classes,
                                          size_t classes_size, const stoker_options *options,
                                          stoker_dataset **dataset);

/* Tar files in WebDataset's layout, named as for stoker_dataset_from_files(). The daemon lists them
 * like a folder. `image` is the extension of a sample's image, or several with ";" between, or NULL
 * for any image's. `label` is that of its integer label, "" for none, or NULL for "cls" if any. */
stoker_status stoker_dataset_from_shards(const char *root, const char *names, size_t names_size,
                                         const char *image, const char *label,
                                         const stoker_options *options, stoker_dataset **dataset);

/* `count` files and their labels, usable at once and with no daemon. `names` holds the paths back
 * to back, each ended by a NUL, in `names_size` bytes. They are absolute, or relative to `root`. */
stoker_status stoker_dataset_from_files(const char *root, const char *names, size_t names_size,
                                        const int64_t *labels, size_t count,
                                        stoker_dataset **dataset);

/* Images that lie inside larger files. Once a file has changed, its samples are bad. */
typedef struct stoker_range {
    uint64_t file; /* its place in `names` */
    uint64_t offset, length;
} stoker_range;

stoker_status stoker_dataset_from_ranges(const char *root, const char *names, size_t names_size,
                                         const stoker_range *ranges, const int64_t *labels,
                                         size_t count, stoker_dataset **dataset);

/* Images in this process's memory, which are copied once, into memory that the daemon shares. */
typedef struct stoker_image {
    const void *data;
    size_t size;
    uint32_t width, height; /* of packed 8-bit grey or RGB pixels; both 0 for a file's bytes */
} stoker_image;

stoker_status stoker_dataset_from_memory(const stoker_image *images, const int64_t *labels,
                                         size_t count, stoker_dataset **dataset);

/* The samples at `indices` (NULL: the first `count`), which may repeat, with new `labels` (NULL:
 * their own). Like a concatenation, it keeps no class names, no members and no hold on its source.
 */
stoker_status stoker_dataset_select(const stoker_dataset *dataset, const int64_t *indices,
                                    const int64_t *labels, size_t count, stoker_dataset **selected);
/* The samples of datasets of any kinds in turn. Its root is the deepest folder above all theirs. */
stoker_status stoker_dataset_concatenate(const stoker_dataset *const *parts, size_t count,
                                         stoker_dataset **whole);

/* The same samples with boxes, keypoints or masks, which loaders move along with the images. The
 * bytes are copied. proto/annotations.h gives their format, and the tensors that batches gain.
 * Selecting, concatenating and saving leave them out, so do this last. */
stoker_status stoker_dataset_annotate(const stoker_dataset *dataset, const void *annotations,
                                      size_t size, stoker_dataset **annotated);

/* The dataset less its root, as bytes that live as long as it does, for another process to load. */
const void *stoker_dataset_save(const stoker_dataset *dataset, size_t *size);
stoker_status stoker_dataset_load(const char *root, const void *saved, size_t size,
                                  stoker_dataset **dataset);

/* What these return lives as long as the dataset. An index out of range gives NULL. */
size_t stoker_dataset_size(const stoker_dataset *dataset);
const char *stoker_dataset_root(const stoker_dataset *dataset);               /* absolute */
const char *stoker_dataset_name(const stoker_dataset *dataset, size_t index); /* "" in memory */
const int64_t *stoker_dataset_labels(const stoker_dataset *dataset);
size_t stoker_dataset_class_count(const stoker_dataset *dataset);
const char *stoker_dataset_class_name(const stoker_dataset *dataset, size_t index);
/* The extensions of what shards hold beside the images, and "__key__". */
const char *stoker_dataset_member_name(const stoker_dataset *dataset, size_t index);
/* What the daemon passed over when it listed the dataset, or NULL. */
const char *stoker_dataset_warning(const stoker_dataset *dataset);
/* 32 hexadecimal digits over the names and labels, so equal for copies of a dataset. */
const char *stoker_dataset_fingerprint(const stoker_dataset *dataset);

/* Reads a sample's encoded image, or with `member` that member, in this process. The caller passes
 * `*data` to free(). It is NULL if the sample has no such member. */
stoker_status stoker_dataset_read(const stoker_dataset *dataset, size_t index, const char *member,
                                  void **data, size_t *size);

/* Loaders that use the dataset keep it alive. */
void stoker_dataset_free(stoker_dataset *dataset);

/* ---- Checks ----
 *
 * The daemon decodes every image of a listed dataset, with the same share of its workers as a
 * loader gets. Of the options, `socket`, `color`, `exif_orientation` and `truncated` matter. The
 * work begins at the first wait, begins again with a new daemon, and ends when the check is freed.
 */

stoker_status stoker_check_new(stoker_dataset *dataset, const stoker_options *options,
                               stoker_check **check);
stoker_status stoker_check_wait(stoker_check *check, int timeout_ms); /* bad files do not fail it */
uint64_t stoker_check_progress(const stoker_check *check);            /* images done so far */
/* The JSON object of `stokerctl check --json`, or NULL until a wait has returned STOKER_OK. */
const char *stoker_check_report(const stoker_check *check);
void stoker_check_free(stoker_check *check);

/* A check that reads only headers. Its report has the files whose header is bad, and no figures. */
stoker_status stoker_check_new_sizes(stoker_dataset *dataset, const stoker_options *options,
                                     stoker_check **check);
/* Each image's height and width, or zeros for a bad one. NULL until such a check is over. */
const uint16_t *stoker_check_sizes(const stoker_check *check);

/* ---- Loaders ---- */

/* `transform` is a JSON list of operations, named and filled like the messages in proto/ops/:
 *
 *   [{"random_resized_crop": {"size": [224, 224]}}, {"random_horizontal_flip": {"p": 0.5}}]
 *
 * No daemon is contacted and no GPU is touched yet. */
stoker_status stoker_loader_new(stoker_dataset *dataset, const char *transform,
                                const stoker_options *options, stoker_loader **loader);

/* Reaches the daemon and has it check the transform. Optional: stoker_loader_next() does the same,
 * and does it again when the daemon has died or this process is a forked child. The device "cuda"
 * is the one that is current on the thread that first does so, else cuda:0. */
stoker_status stoker_loader_connect(stoker_loader *loader, int timeout_ms);

/* Gives all later batches this transform, those of a pass under way too. The position stays. As
 * with a new loader, the daemon checks it at the next connect or batch. */
stoker_status stoker_loader_set_transform(stoker_loader *loader, const char *transform);

/* Likewise the batch size, unless the pass under way was given its `batch_sizes`. No sample is lost
 * or repeated. If the daemon refuses the size, set another and go on. */
stoker_status stoker_loader_set_batch_size(stoker_loader *loader, uint64_t batch_size);

/* This rank's batches in a whole epoch. */
uint64_t stoker_loader_length(const stoker_loader *loader);

/* Sets the epoch of the next pass. A position loaded for that same epoch is kept. */
void stoker_loader_set_epoch(stoker_loader *loader, uint64_t epoch);

/* Begins a pass and ends any earlier one. Each pass advances the epoch. Never waits. */
stoker_status stoker_loader_start(stoker_loader *loader);

/* Begins a pass over `indices`, this rank's whole epoch, in place of the loader's own order. The
 * k-th has position k * world_size + rank, and those before a loaded position are skipped.
 * `batch_sizes` cuts them into `batch_count` batches; with NULL, batch_size and drop_last do. */
stoker_status stoker_loader_start_order(stoker_loader *loader, const int64_t *indices, size_t count,
                                        const uint32_t *batch_sizes, size_t batch_count);

/* The pass's next batch, or STOKER_END. The pass survives a failure: after STOKER_ERROR_SAMPLE the
 * next call gives that step with its bad files replaced, and after any other it tries again. */
stoker_status stoker_loader_next(stoker_loader *loader, int timeout_ms, stoker_batch **batch);

/* Ends the pass early, so that the daemon stops working ahead. The saved position stays. */
void stoker_loader_stop(stoker_loader *loader);

/* Takes the oldest warning (a replaced file, a restarted or silent daemon), or returns NULL. It is
 * valid until the next call on this loader. */
const char *stoker_loader_take_warning(stoker_loader *loader);

/* This loader's entry in the daemon's status, as JSON, which the caller passes to free(): its rate,
 * its waiting, and what limits it. It connects as stoker_loader_connect() does. */
stoker_status stoker_loader_stats(stoker_loader *loader, int timeout_ms, char **json);

/* The position as a JSON object, equal on all ranks, valid until the next call on this loader. */
const char *stoker_loader_save(stoker_loader *loader);

/* Ends any pass and makes the next one continue from `state`, with its seed, at any batch size and
 * world size. A state of another dataset is refused and changes nothing. */
stoker_status stoker_loader_load(stoker_loader *loader, const char *state);

/* Batches that are still referenced stay valid and unchanged. */
void stoker_loader_free(stoker_loader *loader);

/* ---- Batches ----
 *
 * A batch is a list of named tensors: "images", and per sample "labels" and "indices" (int64) and
 * "valid" (bool). Find them by name, since others may come first. With `ragged`, there is one
 * three-dimensional "images" tensor per sample, in order. With several views, the "images" of each
 * follow those of the one before. Tensors are contiguous, writable, aligned to 256 bytes, and live
 * as long as the batch.
 *
 * A step that mixes samples adds "partners" (int64 [n]) and "weights" (float32 [n, 2]), BucketCrop
 * adds "conditioning" (int64 [n, 6]), and annotations add those that proto/annotations.h lists.
 *
 * With a CUDA device images and masks lie in its primary context, complete for any stream, and the
 * other tensors stay on the host. GPU work on a batch may still be queued when its last reference
 * goes: stoker_loader_next() and stoker_loader_free() put a fence behind it before the memory is
 * reused. A fence invalidates a graph capture that is under way. */

size_t stoker_batch_tensor_count(const stoker_batch *batch);
const stoker_tensor *stoker_batch_tensor(const stoker_batch *batch, size_t index);
const stoker_tensor *stoker_batch_find(const stoker_batch *batch, const char *name); /* or NULL */

/* A batch starts with one reference, and its memory is reused when the last is dropped. Neither
 * call waits for the daemon or for a thread that is inside stoker_loader_next(). */
stoker_batch *stoker_batch_ref(stoker_batch *batch);
void stoker_batch_unref(stoker_batch *batch);

const char *stoker_tensor_name(const stoker_tensor *tensor);
stoker_dtype stoker_tensor_dtype(const stoker_tensor *tensor);
size_t stoker_tensor_ndim(const stoker_tensor *tensor);
const int64_t *stoker_tensor_shape(const stoker_tensor *tensor);
void *stoker_tensor_data(const stoker_tensor *tensor);
/* The CUDA device, in this process's numbering, that the data lies on; -1 for host memory. */
int stoker_tensor_device(const stoker_tensor *tensor);

/* ---- The daemon ---- */

/* The daemon's status as JSON, which the caller passes to free(). These two never start a daemon,
 * and fail with STOKER_ERROR_DAEMON when `timeout_ms` runs out. `socket` may be NULL. */
stoker_status stoker_daemon_status(const char *socket, int timeout_ms, char **json);
/* Returns once the daemon has gone. */
stoker_status stoker_daemon_stop(const char *socket, int timeout_ms);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
