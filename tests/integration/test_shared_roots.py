"""A shared daemon reads for a user only beneath the roots that are open to that user."""

import ctypes
import itertools
import os
import struct
import tarfile
import threading

import numpy as np
import pytest

import helpers
import stoker
import wire
from stoker import ops
from users import ALICE, BOB, SERVICE, acting_as

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

OUTSIDE = "outside the roots that this daemon may read for you"
OPENAT2, LANDLOCK_CREATE_RULESET = 437, 444  # on every architecture
CROP = [ops.CenterCrop(32)]

each_way = pytest.mark.parametrize(
    "options",
    [{"io": "auto"}, {"io": "pread", "popen": helpers.refuse(LANDLOCK_CREATE_RULESET)}],
    ids=["io_uring", "pread without Landlock"],
)


def first_of(root):
    return root / "set/class000/000000.jpg"


def pixels(path):
    image = np.asarray(helpers.decode(path))
    top, left = (round((side - 32) / 2) for side in image.shape[:2])
    return image[top : top + 32, left : left + 32].tobytes()


def open_as(uid, dataset, **options):
    with acting_as(uid):
        return stoker.Loader(dataset, CROP, batch_size=4, dtype="uint8", **options)


def read_as(uid, dataset, **options):
    """The pixels of the samples that could be read, by index."""
    with open_as(uid, dataset, on_error="replace", **options) as loader:
        return dict(helpers.samples(loader))


def folder_as(uid, path):
    with acting_as(uid):
        return stoker.ImageFolder(path)


def test_a_roots_groups_decide(site):
    site.start()
    for uid, own, other in (ALICE, site.vision, site.speech), (BOB, site.speech, site.vision):
        for root in site.public, own:
            assert read_as(uid, folder_as(uid, root / "set"))[0] == pixels(first_of(root))
        for root in other, site.secret:
            with pytest.raises(stoker.DatasetError, match=f"{root}/set: {OUTSIDE}"):
                folder_as(uid, root / "set")
            with pytest.raises(stoker.DatasetError, match=f"{first_of(root)}: {OUTSIDE}"):
                open_as(uid, stoker.ImageList([first_of(root)], [0]))


@each_way
def test_names_and_links_work_if_they_end_inside_and_only_then(site, options):
    daemon = site.start(**options)
    assert (daemon.status()["confinement"] == "openat2") or "popen" not in options
    here, names = site.public / "links", []
    here.mkdir()
    (site.top / "door").symlink_to(site.public)

    def ways_to(root):
        target = first_of(root)
        relative = os.path.relpath(target, here)
        links = {"absolute": target, "relative": relative, "folder": target.parent}
        links["twice"] = f"{root.name}-absolute"
        for kind, to in links.items():
            (here / f"{root.name}-{kind}").symlink_to(to)
        yield from (f"{root.name}-{kind}" for kind in ("absolute", "relative", "twice"))
        yield from (f"{root.name}-folder/{target.name}", str(target), relative)
        yield f"{site.public}/../{root.name}/set/../set/class000/{target.name}"

    expected = {}
    for root in site.public, site.speech, site.secret, site.vision:
        for name in ways_to(root):
            expected[len(names)] = root in (site.public, site.vision) and pixels(first_of(root))
            names.append(name)
    expected[len(names)] = pixels(first_of(site.public))
    names.append(str(first_of(site.top / "door")))
    with open(first_of(site.secret)) as held:
        for name in f"/proc/{os.getpid()}/fd/{held.fileno()}", f"/proc/self/root{held.name}":
            expected[len(names)] = False
            names.append(name)
        with site.connection(ALICE) as connection:
            connection.open_stream(here, wire.listing(names), {2: wire.center_crop(32), 3: 64})
            connection.request(len(names))
            ready, data = connection.claim()
    bad = {each.get(1, [0])[0]: each[2][0].decode() for each in map(wire.decode, ready[7])}
    assert sorted(bad) == [index for index, good in expected.items() if not good]
    assert all(OUTSIDE in cause for cause in bad.values())
    for index, good in expected.items():
        assert not good or data[index * len(good) :][: len(good)] == good, names[index]
    assert pixels(first_of(site.speech)) not in data and pixels(first_of(site.secret)) not in data


def test_what_lies_outside_is_not_told_from_what_is_absent(site):
    site.start()
    answers = set()
    for name in first_of(site.secret), site.secret / "absent.jpg", site.secret / "set":
        with site.connection(ALICE) as connection:
            connection.open_stream(site.public, wire.listing([first_of(site.public), name]))
            connection.request(2)
            answers.add(wire.decode(connection.claim()[0][7][0])[2][0].replace(bytes(name), b""))
    for root in wire.root(site.secret), {1: site.secret, 2: 1, 3: 1}, {1: f"{site.secret}s"}:
        with site.connection(ALICE) as connection:
            connection.send({wire.LIST_FOLDER: {1: root}})
            answers.add(connection.expect(wire.FAILURE)[2][0].replace(os.fsencode(root[1]), b""))
    assert len({answer.lstrip(b": ") for answer in answers}) == 1, answers


@each_way
@pytest.mark.parametrize("swapped", ["file", "folder"])
def test_links_that_are_swapped_in_mid_run(site, options, swapped):
    site.start(**options)
    own, forbidden = site.public / "set/class000", site.speech / "set/class000"
    if swapped == "file":
        own, forbidden = own / "000000.jpg", forbidden / "000000.jpg"
    link = site.public / "link"
    link.symlink_to(forbidden)
    allowed = [pixels(first_of(site.public)), pixels(site.vision / "set/class000/000001.jpg")]
    paths = [site.vision / "set/class000/000001.jpg", first_of(site.public)] * 32
    loader = open_as(ALICE, stoker.ImageList(paths, [0] * 64), on_error="replace")
    done, libc = threading.Event(), ctypes.CDLL(None)

    def swap():
        while not done.is_set():
            assert libc.renameat2(-100, bytes(own), -100, bytes(link), 2) == 0  # exchange

    swapper = threading.Thread(target=swap)
    swapper.start()
    read = refused = 0
    try:
        with loader:
            for batch in itertools.chain.from_iterable(itertools.repeat(loader)):
                assert all(image.tobytes() in allowed for image in np.asarray(batch.images))
                read += (batch.valid & (batch.indices % 2 > 0)).sum()
                refused += (~batch.valid).sum()
                if min(read, refused) >= 100:
                    break
    finally:
        done.set()
        swapper.join()


def test_a_class_folder_that_is_a_link(site):
    site.start()
    link = site.public / "set/more"
    link.symlink_to(site.vision / "set/class000")
    assert len(folder_as(ALICE, site.public / "set")) == 8
    with pytest.raises(stoker.DatasetError, match=f"{link}: {OUTSIDE}"):
        folder_as(BOB, site.public / "set")


def test_manifests_and_masks(site):
    site.start()
    paths = [first_of(site.public), first_of(site.speech), "../secret/set/class000/000000.jpg"]
    manifest = site.public / "list.csv"
    manifest.write_text("path,label\n" + "".join(f"{path},0\n" for path in paths))
    dataset = stoker.Manifest(manifest)
    assert (list(read_as(ALICE, dataset)), list(read_as(BOB, dataset))) == ([0], [0, 1])

    images, masks = site.public / "set/class000", site.public / "masks"
    masks.mkdir()
    for image in images.iterdir():
        helpers.decode(image).convert("L").save(mask := site.speech / f"{image.stem}.png")
        (masks / mask.name).symlink_to(mask)
    dataset = stoker.Segmentation(images, masks)
    assert list(read_as(BOB, dataset)) == [0, 1]
    refusal = pytest.raises(stoker.Error, match=f"its mask .*{OUTSIDE}")
    with open_as(ALICE, dataset) as loader, refusal:
        list(loader)


def test_shards_and_their_members(site):
    site.start()
    for root in site.public, site.speech:
        with tarfile.open(root / "shard.tar", "w") as tar:
            tar.add(first_of(root), "../../0.jpg")
            for number, kind in enumerate([tarfile.SYMTYPE, tarfile.LNKTYPE], 1):
                member = tarfile.TarInfo(f"{number}.jpg")
                member.type, member.linkname = kind, str(first_of(site.secret))
                tar.addfile(member)
    (site.public / "link.tar").symlink_to(site.speech / "shard.tar")
    with acting_as(BOB):
        bobs = stoker.WebDataset(site.public / "link.tar")
    assert list(read_as(BOB, bobs).values()) == [pixels(first_of(site.speech))]
    with acting_as(ALICE):
        alices = stoker.WebDataset(site.public / "shard.tar")
        with pytest.raises(stoker.DatasetError, match=f"link.tar: {OUTSIDE}"):
            stoker.WebDataset(site.public / "link.tar")
    assert list(read_as(ALICE, alices).values()) == [pixels(first_of(site.public))]
    with pytest.raises(stoker.DatasetError, match=OUTSIDE):
        open_as(ALICE, bobs)


def test_checks_and_indexes(site):
    site.start()
    check_dataset, build_index = 12, 8
    for kind in check_dataset, build_index:
        with site.connection(ALICE) as connection:
            listing = wire.memfd(wire.listing([first_of(site.speech)]))
            connection.send({kind: {1: wire.root(site.public)}}, listing)
            connection.expect_failure(wire.DATASET, OUTSIDE)


@pytest.mark.parametrize("cache", [2, 3], ids=["memory", "disk"])
def test_what_is_cached_for_one_user_is_no_hit_for_another(site, cache):
    daemon = site.start()
    fields = {2: wire.center_crop(32), 8: cache}
    listing = wire.listing([first_of(site.public), first_of(site.speech)])
    # Bytes in memory that spell out what Bob's file is known by.
    status = first_of(site.speech).stat()
    times = [*divmod(status.st_mtime_ns, 10**9), *divmod(status.st_ctime_ns, 10**9)]
    facts = [status.st_dev, status.st_ino, status.st_size, *times, 0, status.st_size]
    forged = wire.listing([""], [(2**64 - 1, 0, 72)], memory_size=136)
    forged = forged[:96] + struct.pack("=9Q", *facts) + bytes(64) + forged[96:]

    def is_cached():
        bobs.request(2)
        ready, data = bobs.claim()
        assert pixels(first_of(site.speech)) in data
        before, hits[0] = hits[0], sum(daemon.status()["streams"][0]["hits"].values())
        bobs.send({wire.RELEASE: {1: ready.get(2, [0])[0]}})
        return hits[0] == before + 2

    with site.connection(BOB) as bobs:
        bobs.open_stream(site.top, listing, fields)
        hits = [0]
        helpers.wait_until(is_cached, "both are cached")
        with site.connection(ALICE) as alices:
            alices.open_stream(site.top, listing, fields)
            alices.request(2)
            ready, data = alices.claim()
            assert len(ready[7]) == 1 and pixels(first_of(site.speech)) not in data
        with site.connection(ALICE) as alices:
            alices.open_stream(site.top, forged, fields)
            alices.request(1)
            alices.expect_failure(wire.DATASET, "not an image")
    assert (daemon.cache_dir / "secret").stat().st_mode & 0o777 == 0o600


def test_the_index_outlasts_a_restart(site):
    for visited in False, True:
        daemon = site.start()
        dataset = folder_as(ALICE, site.public / "set")

        def is_indexed(daemon=daemon, dataset=dataset):
            read_as(ALICE, dataset, cache="none")
            return daemon.status()["decoded"]["indexed"] >= 6

        helpers.wait_until(is_indexed, "all are indexed")
        assert (daemon.status()["decoded"]["first_visit"] == 0) == visited
        daemon.stop()


def test_landlock_closes_what_was_no_root_at_the_start(site):
    if site.start().status()["confinement"] != "landlock":
        pytest.skip("this kernel has no Landlock")
    site.configure(f"[root {site.secret}]\ngroups = *\n")
    assert f"{site.secret} is not served: Permission denied (a root that is new" in site.reload()
    with pytest.raises(stoker.DatasetError, match=OUTSIDE):
        folder_as(ALICE, site.secret / "set")
    site.daemon.stop()
    site.start()
    assert len(folder_as(ALICE, site.secret / "set")) == 6


def test_without_openat2_it_does_not_start(site):
    with pytest.raises(helpers.DaemonRefusedError, match="roots need the system call openat2"):
        site.start(popen=helpers.refuse(OPENAT2))


def test_a_root_that_is_absent_leaves_the_others(site):
    site.configure(f"[root {site.top}/absent]\ngroups = *\n")
    assert "absent is not served: No such file" in site.start().log
    assert len(folder_as(SERVICE, site.vision / "set")) == 6


def test_a_root_that_is_replaced_is_not_served_from_the_old_folder(site):
    site.start()
    site.public.rename(site.top / "old")
    site.secret.rename(site.public)
    with pytest.raises(stoker.DatasetError, match=f"{site.public}: this root has been replaced"):
        folder_as(ALICE, site.public / "set")
    with pytest.raises(stoker.DatasetError, match="this root has been replaced"):
        open_as(ALICE, stoker.ImageList([first_of(site.public)], [0]))


@each_way
def test_a_file_that_is_closed_to_the_daemon_is_left_to_the_users_own(site, options):
    site.start(**options)
    first_of(site.vision).chmod(0o600)
    with site.connection(ALICE) as connection:
        connection.open_stream(site.top, wire.listing(map(first_of, [site.public, site.vision])))
        connection.request(2)
        bad = wire.decode(connection.claim()[0][7][0])
    assert bad[3] == [1] and b"closed to its account" in bad[2][0]


def test_a_personal_daemon_keeps_to_its_roots_too(start_daemon, tmp_path):
    inside, outside = (helpers.make_folder(tmp_path / name, 3) for name in ("in", "inner"))
    start_daemon(root=inside)
    with stoker.Loader(stoker.ImageFolder(inside), CROP, batch_size=2) as loader:
        assert helpers.indices_of(loader) == [0, 1, 2]
    with pytest.raises(stoker.DatasetError, match=OUTSIDE):
        stoker.ImageFolder(outside)
