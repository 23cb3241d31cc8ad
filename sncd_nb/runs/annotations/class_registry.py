"""The classes of a run and their current names."""

from collections.abc import Iterable

from ...io.names import find_plural_pairs, normalize_class_name


class ClassRegistry:
    """Maps each class's key, by which the model knows it, to the name that a person sees.

    A rename changes only this map, so it cannot move a prediction. Renaming a class to the name of another one leaves
    two keys with one name. The key and the name of "none of these" are "".

    Args:
        listed_names: The known and the novel class names of the run, which are their own keys.
    """

    def __init__(self, listed_names: Iterable[str]):
        self.name_by_key = {name: name for name in listed_names}
        self.listed_keys = set(self.name_by_key)
        self._key_by_normalized_name = {normalize_class_name(name): name for name in self.name_by_key}

    @property
    def names(self) -> list[str]:
        """The current name of every class, without repeats."""
        return list(dict.fromkeys(self.name_by_key.values()))

    def get_name(self, key: str) -> str:
        """Return the current name of a class.

        Args:
            key: A name that the model returned.
        """
        return self.name_by_key.get(key, key)

    def find_key(self, name: str) -> str | None:
        """Return the key of the class that a typed name means, or None if it is a new name.

        Args:
            name: In any case and with any separators. A listed class is also found by its singular or plural.
        """
        if not name:
            return ""
        key = self._key_by_normalized_name.get(normalize_class_name(name))
        if key is not None:
            return key
        listed_names = {self.name_by_key[key] for key in self.listed_keys}
        for pair in find_plural_pairs([*sorted(listed_names), name]):
            if name in pair:
                (listed_name,) = set(pair) - {name}
                return self._key_by_normalized_name[normalize_class_name(listed_name)]
        return None

    def register(self, name: str) -> str:
        """Return the key for a typed name, and add a class if the name is new.

        Args:
            name: As in `find_key`.
        """
        key = self.find_key(name)
        if key is not None:
            return key
        key = name
        while key in self.name_by_key:  # the former name of a renamed class
            key += "'"
        self.name_by_key[key] = name
        self._key_by_normalized_name[normalize_class_name(name)] = key
        return key

    def rename(self, old_name: str, new_name: str) -> None:
        """Relabel a class. A name that the run does not have, as after `--overwrite` with other names, is ignored.

        Args:
            old_name: The class's current name.
            new_name: Its new name. If another class has it, the two are merged under that class's spelling.
        """
        key = self._key_by_normalized_name.pop(normalize_class_name(old_name), None)
        if key is None:
            return
        old_name = self.name_by_key[key]
        target_key = self._key_by_normalized_name.setdefault(normalize_class_name(new_name), key)
        if target_key != key:
            new_name = self.name_by_key[target_key]
        for other_key, name in self.name_by_key.items():
            if name == old_name:
                self.name_by_key[other_key] = new_name
