"""Find a folder's images, their splits, and their labels in subfolders or in a table."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np

from skuq._utils.images import is_picture
from skuq._utils.missing import typed_as_missing
from skuq._utils.names import listed
from skuq._utils.notes import note
from skuq.io import OPEN_IN_EXCEL
from skuq.io.image_tables import read_image_tables
from skuq.io.pictures import load_images
from skuq.io.reading import MOST_IMAGE_FILES, NOVELTY, ReadOptions, Rows, check_limit, unify_labels
from skuq.io.table_files import is_table

_FILLER = r"(?:[\W_]?(?:set|data|dataset|images?|imgs?|split|\d+))*"
_SPLITS = {
    split: re.compile(rf"(?:(?:seg|data|images?|\d+)[\W_]?)?(?:{names}){_FILLER}", re.IGNORECASE)
    for split, names in {
        "train": "train|training",
        "validation": "val|valid|validation|validate|dev|eval|evaluation",
        "test": "test|testing|hold[\\W_]?out",
    }.items()
}
_POOL = re.compile(r"(un|not[\W_]?)label+ed|no[\W_]?labels?|to[\W_]?label", re.IGNORECASE)
_SYSTEM_NAMES = {"__macosx", "thumbs.db", "desktop.ini"}


def _is_stray(name: str) -> bool:
    return name.startswith((".", OPEN_IN_EXCEL)) or name.casefold() in _SYSTEM_NAMES


def _files(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise error

    visited = set()
    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        visited.add(Path(parent).resolve())
        folders[:] = sorted(
            name
            for name in folders
            if not _is_stray(name) and Path(parent, name).resolve() not in visited
        )
        yield from (Path(parent, name) for name in sorted(names) if not _is_stray(name))


class Folder:
    """The images under a folder, and the tables beside them."""

    def __init__(self, path: Path, table: Path | None = None) -> None:
        found = list(islice(_files(path), MOST_IMAGE_FILES + 1))
        check_limit(f"files in {path}", len(found), MOST_IMAGE_FILES)
        self.path, self.names_table = path, table is not None
        self.images = [each for each in found if is_picture(each.name)]
        if not self.images:
            raise ValueError(f"{path} holds no images.")
        self.others = [each for each in found if not is_picture(each.name)]
        self.tables = [table] if table else list(filter(is_table, self.others))
        # An unpacked archive often has one folder around everything.
        self.root = Path(os.path.commonpath([each.parent for each in self.images]))
        if self.root != path and not any(each.parent != self.root for each in self.images):
            self.root = self.root.parent
        self.splits = self._find_splits()

    def _find_splits(self) -> dict[str, str]:
        """Map the top folders that are splits to their roles. A class may be called train."""
        parents = {each.relative_to(self.root).parts[:-1] for each in self.images}
        splits = {
            parts[0]: split
            for parts in filter(None, parents)
            for split, names in _SPLITS.items()
            if names.fullmatch(parts[0])
        }
        is_nested = any(len(parts) > 1 and splits.get(parts[0]) == "train" for parts in parents)
        roles = set(splits.values())
        return splits if "train" in roles and (is_nested or len(roles) > 1) else {}

    def read(
        self, split: str, options: ReadOptions, labelled: bool, like: tuple[int, ...] | None
    ) -> Rows | None:
        """Read "train", which includes the validation images, "test" or "all"."""
        paths = self._paths(split)
        rows = (
            self._labelled(paths, options, split)
            if labelled and paths
            else self._bare(paths, options)
        )
        if not rows or not len(rows.X):
            return None
        rows.paths = paths = list(rows.X)
        rows.files = [each.relative_to(self.path).as_posix() for each in paths]
        rows.X = np.array(paths)
        if not options.as_paths:
            rows.X = load_images(paths, options.image_size, like, options.top_8_bits)
        if like is None and not options.as_paths:
            note(f"Images are read as {rows.X.shape[1:]} (see --image-size).")
        return rows

    def _paths(self, split: str) -> list[Path]:
        if split == "all" or not self.splits:
            return [] if split == "test" else self.images
        roles = ("train", "validation") if split == "train" else ("test",)
        tops = [each.relative_to(self.root).parts[0] for each in self.images]
        used = sorted(name for name, role in self.splits.items() if role in roles)
        if used:
            rest = sorted(set(tops) - set(used))
            purpose = "To learn from" if split == "train" else "To test on"
            note(
                f"{purpose}, {listed(used)} of {self.path} is read"
                + (f", and not {listed(rest)}." if rest else ".")
            )
        return [each for each, top in zip(self.images, tops, strict=True) if top in used]

    def _bare(self, paths: list[Path], options: ReadOptions) -> Rows:
        """Return the images without labels: all of a folder's, or those that a table names."""
        tables = self.tables if self.names_table or options.with_columns else []
        rows, is_listed, used = read_image_tables(
            tables, self.images, paths, options, labelled=False, is_optional=not self.names_table
        )
        self._note_others(used)
        return rows.only(is_listed) if self.names_table else rows

    def _labelled(self, paths: list[Path], options: ReadOptions, split: str) -> Rows | None:
        folders = [self._folders_of(each) for each in paths]
        has_classes = len({place[0] for place in folders if place}) > 1
        if self.names_table or (self.tables and (options.target or not has_classes)):
            rows, is_listed, used = read_image_tables(
                self.tables, self.images, paths, options, True
            )
            if used and (self.names_table or rows.is_labelled.any() or not has_classes):
                self._note_others(used)
                if options.task == NOVELTY and self.names_table:
                    return rows.only(is_listed)
                if len(left := rows.only(~rows.is_labelled).X) and not options.keeps_pool:
                    note(f"{len(left)} image(s) have no label and are left out: {left[0]}")
                return rows.only(rows.is_labelled | options.keeps_pool)
        rows = self._bare(paths, options)
        if split == "test" and not any(folders):
            note(f"The test images of {self.path} have no labels, and are left out.")
            return None
        loose = [each for each, place in zip(paths, folders, strict=True) if not place]
        if loose and not (options.may_lack_labels or (options.keeps_pool and has_classes)):
            raise ValueError(
                f"{loose[0]} has no class. Put each image in a subfolder named after it, or add a "
                "table with a column of file names and one of labels. For images that have no "
                "labels yet, start with skuq suggest. For good examples alone, pass --task novelty."
            )
        labels = np.array([place[0] if place else None for place in folders], dtype=object)
        unlabelled = np.array([bool(_POOL.fullmatch(str(each))) for each in labels])
        unlabelled[~unlabelled] = typed_as_missing(
            labels[~unlabelled], f"the folders of {self.path}", options.keeps_pool
        )
        if unlabelled.any() and not options.keeps_pool:
            note(
                f"{unlabelled.sum()} image(s) in {listed(set(labels[unlabelled]))} have no label "
                "and are left out."
            )
        labels[~unlabelled], labels[unlabelled] = unify_labels(labels[~unlabelled].tolist()), None
        if rows.beside is not None and has_classes:
            # A column that is the same throughout each class restates the label.
            rows.beside = rows.beside.loc[:, rows.beside.groupby(labels).nunique().max() > 1]
        return replace(rows, y=labels).only(~unlabelled | options.keeps_pool)

    def _folders_of(self, image: Path) -> tuple[str, ...]:
        """Return the folders around an image, inside its split: train, or train/train."""
        place = image.relative_to(self.root).parts[:-1]
        if not self.splits:
            return place
        is_wrapped = len(place) > 2 and place[1].casefold() in (place[0].casefold(), "images")
        return place[2:] if is_wrapped else place[1:]

    def _note_others(self, used: list[Path]) -> None:
        if (others := [each for each in self.others if each not in used]) and not self.names_table:
            note(f"{len(others)} file(s) are not images and are left out: {others[0]}")
