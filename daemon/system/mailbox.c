#include "daemon/system/mailbox.h"

#include "daemon/system/thread.h"

static struct letter *take_letter(struct mailbox *mailbox)
{
    struct letter *letter = NULL;
    pthread_mutex_lock(&mailbox->lock);
    if (!list_empty(&mailbox->letters)) {
        letter = CONTAINER_OF(mailbox->letters.next, struct letter, link);
        list_remove(&letter->link);
    }
    pthread_mutex_unlock(&mailbox->lock);
    return letter;
}

static void on_bell(uv_async_t *bell)
{
    struct mailbox *mailbox = CONTAINER_OF(bell, struct mailbox, bell);
    for (struct letter *letter; (letter = take_letter(mailbox));)
        letter->deliver(letter);
}

int mailbox_init(struct mailbox *mailbox, uv_loop_t *loop, struct error *err)
{
    *mailbox = (struct mailbox){.lock = PTHREAD_MUTEX_INITIALIZER};
    list_init(&mailbox->letters);
    errno = -uv_async_init(loop, &mailbox->bell, on_bell);
    return errno ? error_from_errno(err, "cannot set up the event loop") : 0;
}

void mailbox_post(struct mailbox *mailbox, struct letter *letter)
{
    pthread_mutex_lock(&mailbox->lock);
    list_append(&mailbox->letters, &letter->link);
    pthread_mutex_unlock(&mailbox->lock);
    uv_async_send(&mailbox->bell);
}

static void *run_task(void *argument)
{
    struct task *task = argument;
    task->run(task);
    mailbox_post(task->mailbox, &task->letter);
    return NULL;
}

static void deliver_task(struct letter *letter)
{
    struct task *task = CONTAINER_OF(letter, struct task, letter);
    pthread_join(task->thread, NULL); /* posting was the last thing that it did */
    task->mailbox->tasks--;
    task->finish(task);
}

int task_start(struct task *task, struct mailbox *mailbox, struct error *err)
{
    task->mailbox = mailbox;
    task->letter.deliver = deliver_task;
    if (thread_start(&task->thread, task->name, run_task, task, err) < 0)
        return -1;
    mailbox->tasks++;
    return 0;
}
