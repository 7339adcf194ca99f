"""Which session each row of a table is, where the rows have no ids.

Files with identical rows are one table. A file at a path seen before is that table, revised. Any other file is a new
table, whose rows are new sessions even where another table has equal ones, unless the user asks to join them.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any, TypeVar

from effortgate.tracking.basics.digests import digest
from effortgate.tracking.basics.names import UNKNOWN
from effortgate.tracking.basics.notices import Notice
from effortgate.tracking.basics.wording import plural
from effortgate.tracking.formats.findings import Options, Statement
from effortgate.tracking.formats.tables.table import Table, overlap_notice
from effortgate.tracking.ledger.ledger import Ledger
from effortgate.tracking.ledger.seen_files import KnownTable, Member, Seen, SeenFiles
from effortgate.tracking.sessions.record import SessionKey

_TABLE_MARK_LENGTH = 8
_WHAT_RAN = {"harness", "model", "effort", "selected_effort", "category", "tag.task", "started_at", "ended_at"}


_Row = TypeVar("_Row")
_Earlier = TypeVar("_Earlier")
_Fields = Mapping[str, Any]


class KnownTables:
    """Tables by the name of their file. The ledger is read once, and only if a table asks."""

    def __init__(self, seen_files: SeenFiles) -> None:
        self._seen_files = seen_files
        self.of_format_1: set[bytes] = set()
        """The files that version 0.1.0 read last. They may share sessions, and refused rows have no place in them."""

    @cached_property
    def all(self) -> dict[bytes, KnownTable]:
        found = {seen.name: seen.table or self._from_format_1(seen) for seen in self._seen_files.each()}
        return {name: table for name, table in found.items() if table}

    def remember(self, name: bytes, table: KnownTable) -> None:
        self.all[name] = table
        self.of_format_1.discard(name)

    def holds_any(self, keys: Iterable[SessionKey]) -> bool:
        """Whether any of these sessions is a row of a known table."""
        return not set(keys).isdisjoint(member.key for table in self.all.values() for member in table.members)

    def twin_of(self, name: bytes, fingerprint: str) -> bytes | None:
        """A file that has, or once had, exactly these rows. That may be the file itself."""
        twins = [other for other, table in self.all.items() if fingerprint in table.fingerprints]
        return min(twins, key=lambda other: (other in self.of_format_1, other != name), default=None)

    def members_of(self, name: bytes) -> list[Member]:
        """A table's sessions. One that several tables shared stays with the first of them to be read again."""
        if name not in self.all:
            return []
        members = self.all[name].members
        if name not in self.of_format_1:
            return members
        settled = (table for other, table in self.all.items() if other not in self.of_format_1)
        taken = {member.key for table in settled for member in table.members}
        return [member for member in members if member.key not in taken]

    def _from_format_1(self, seen: Seen) -> KnownTable | None:
        if seen.reading:
            return None
        from effortgate.tracking.upgrades import members_of_table

        members = members_of_table(self._seen_files, seen)
        if not members:
            return None
        self.of_format_1.add(seen.name)
        return KnownTable([_fingerprint_of((member.harness, member.content) for member in members)], members)


class RowIdentity:
    """Works out the sessions of one table's rows. A row is known by its index."""

    def __init__(self, ledger: Ledger, known: KnownTables, table: Table, options: Options) -> None:
        self.notices: list[Notice] = []
        self._ledger, self._known, self._table, self._options = ledger, known, table, options
        self._rows = {
            index: (self._harness_of(index), table.contents[index])
            for index in table.good_rows()
            if table.session_ids[index] is None
        }
        """The harness and the content of each row without an id."""
        self.fingerprint = _fingerprint_of(self._rows.values())
        self._keys: dict[int, SessionKey] = {}
        self._replaced: dict[int, SessionKey] = {}
        """The sessions that rows used to be, which are to be merged into their new ones."""
        self._emptied: dict[int, list[str]] = {}
        """The fields whose cells were emptied in a revision."""
        self._changed_rewards = 0

    def settle(self, name: bytes, is_same_file: bool, had_rows: int) -> KnownTable | None:
        """Give every row its session, and return what to remember. `had_rows` counts those of the earlier reading."""
        if not self._rows and not had_rows:
            return None
        twin = self._known.twin_of(name, self.fingerprint) if self._rows else None
        own = self._known.members_of(name) if is_same_file or twin in (None, name) else []
        if not self._rows and not own:
            return None
        by_position = is_same_file and (name not in self._known.of_format_1 or had_rows == len(self._table))
        left_behind = self._follow_revision(own, by_position)
        # A copy of an earlier version is still this table, unless the sessions no longer say what that one says.
        outdates_copies = self._changed_rewards > 0 or (bool(self._replaced) and is_same_file)
        if twin and twin != name:
            self._take_over(self._pair(self._known.members_of(twin), self._rows, by_position=False), is_same_file)
        if self._options.join:
            self._join(name)
        elif twin is None:
            self._adopt_from_another_machine()
            self._warn_of_overlap(name)
        self._name_new_sessions()

        members = [Member(content, *self._keys[index], index) for index, (_, content) in self._rows.items()]
        earlier = self._known.all[name].fingerprints if own and not outdates_copies else []
        table = KnownTable(list(dict.fromkeys([*earlier, self.fingerprint])), members + left_behind)
        self._known.remember(name, table)
        return table

    @property
    def merges_sessions(self) -> bool:
        """Whether a row takes over the session that it was before."""
        return bool(self._replaced)

    def session_ids(self) -> list[str | None]:
        """Each row's, be it its own or one that it was given."""
        session_ids = list(self._table.session_ids)
        for index, key in self._keys.items():
            session_ids[index] = key.session_id
        return session_ids

    def statements(self, rows: Iterable[int]) -> Iterator[tuple[int, Statement]]:
        """What these rows say, each with its index and about its session."""
        for index, statement in self._table.statements(rows):
            if key := self._keys.get(index):
                statement.harness, statement.session_id = key
            statement.replaces = self._replaced.get(index)
            if index in self._emptied:
                statement.fields |= dict.fromkeys(self._emptied[index])
            yield index, statement

    def _harness_of(self, index: int) -> str:
        return self._table.harnesses[index] or self._options.harness or UNKNOWN

    def _follow_revision(self, own: list[Member], by_position: bool) -> list[Member]:
        """Keep the sessions of the file's earlier rows. Returns those whose rows are gone."""
        if not own:
            return []
        pairs = self._pair(own, self._table.good_rows(), by_position)
        for index, member in pairs.items():
            harness, content = self._rows.get(index, (None, None))
            # Other options give other ids, so that the file gets the same ones in every home.
            if harness == member.harness and (content == member.content or not by_position):
                self._keys[index] = member.key
            else:
                self._replaced[index] = member.key
        if by_position and self._replaced:
            sessions = plural(len(self._replaced), "session")
            reason = f"it was imported before with other options, so this reading replaces {sessions} from then"
            self.notices.append(Notice(reason, refused=False))
        if self._changed_rewards > 1:
            reason = (
                f"{self._changed_rewards:,} of its rewards replace those of its earlier import; "
                "if that was another run, import it again from a file of another name"
            )
            self.notices.append(Notice(reason, refused=False))
        paired = set(pairs.values())
        return [Member(member.content, *member.key) for member in own if member not in paired]

    def _pair(self, members: list[Member], indexes: Iterable[int], by_position: bool) -> dict[int, Member]:
        """Which member each of these rows is, for those that are one."""
        pairs = _pair_equal(self._rows, {member: (member.harness, member.content) for member in members})
        paired = set(pairs.values())
        members = [member for member in members if member.index is not None and member not in paired]
        indexes = [index for index in indexes if index not in pairs]
        if not members or not indexes:
            return pairs
        if by_position:
            return pairs | _pair_equal(
                {index: index for index in indexes}, {member: member.index for member in members}
            )
        rows = {index: _with_harness(self._table.fields_of(index), self._harness_of(index)) for index in indexes}
        earlier = {member: self._stored_fields(member) for member in members}
        revised = _pair_revised(rows, earlier)
        withdrawable = {name for name in self._table.field_names if name != "lessons" and not name.startswith("tag.")}
        for index, member in revised.items():
            if emptied := withdrawable.intersection(earlier[member]).difference(rows[index]):
                self._emptied[index] = sorted(emptied)
            if earlier[member].get("reward") not in (None, rows[index].get("reward")):
                self._changed_rewards += 1
        return pairs | revised

    def _stored_fields(self, member: Member) -> dict[str, Any]:
        entry = self._ledger.entry(member.key)
        stated = entry.record.table if entry else {}
        return _with_harness({name: value for name, value in stated.items() if value is not None}, member.harness)

    def _take_over(self, pairs: dict[int, Member], merge_own: bool, spared: Iterable[SessionKey] = ()) -> None:
        """Make rows the sessions of another table. With `merge_own`, those that they were are merged into these."""
        kept = {*spared, *(member.key for member in pairs.values())}
        for index, member in pairs.items():
            own = self._keys.get(index)
            self._keys[index] = member.key
            if merge_own and own and own not in kept:
                self._replaced[index] = own

    def _join(self, name: bytes) -> None:
        others = {
            member.key: member for other, table in self._known.all.items() if other != name for member in table.members
        }
        holders = Counter(member.key for table in self._known.all.values() for member in table.members)
        # Those that are joined already come first, so that every table picks the same ones.
        ranked = sorted(others.values(), key=lambda member: (-holders[member.key], member.key))
        pairs = _pair_equal(self._rows, {member: (member.harness, member.content) for member in ranked})
        taken = {member.key for member in pairs.values()}
        for index in [index for index, key in self._keys.items() if key in taken and index not in pairs]:
            del self._keys[index]
        self._take_over(pairs, merge_own=True, spared=others)

    def _adopt_from_another_machine(self) -> None:
        """Keep the sessions that version 0.1.0 made of this very table elsewhere, if they came by sync or export."""
        if self._keys or self._replaced:
            return
        if all(self._ledger.entry(key) for _, key in self._numbered("")):  # in most homes this stops at the first
            keys = dict(self._numbered(""))
            if not self._known.holds_any(keys.values()):
                self._keys = keys

    def _warn_of_overlap(self, name: bytes) -> None:
        new_rows = Counter(row for index, row in self._rows.items() if index not in self._keys)
        if not new_rows:
            return
        own_keys = set(self._keys.values())
        for other, table in self._known.all.items():
            if other == name:
                continue
            equal = (member for member in table.members if (member.harness, member.content) in new_rows)
            theirs = Counter((member.harness, member.content) for member in equal if member.key not in own_keys)
            if theirs:
                self.notices.append(overlap_notice((theirs & new_rows).total(), os.fsdecode(other)))
                return

    def _name_new_sessions(self) -> None:
        new_rows = [index for index in self._rows if index not in self._keys]
        if not new_rows:
            return
        mark = self.fingerprint
        while True:
            keys = dict(self._numbered(f"-{mark[:_TABLE_MARK_LENGTH]}"))
            if self._are_free([keys[index] for index in new_rows]):
                break
            mark = digest(mark)  # these ids were once given out, and have since been corrected
        self._keys |= {index: keys[index] for index in new_rows}

    def _are_free(self, keys: list[SessionKey]) -> bool:
        """Sessions that no table here holds may be these very rows: from another machine, or an import cut short."""
        first = self._ledger.entry(keys[0])
        return first is None or (first.state != "merged" and not self._known.holds_any(keys))

    def _numbered(self, suffix: str) -> Iterator[tuple[int, SessionKey]]:
        """A key for each row: its content, and a number that tells it from equal rows."""
        counts: dict[str, int] = {}
        for index, (harness, content) in self._rows.items():
            number = counts[content] = counts.get(content, 0) + 1
            yield index, SessionKey(harness, f"row-{content}-{number}{suffix}")


def _with_harness(fields: dict[str, Any], harness: str) -> dict[str, Any]:
    return fields if harness == UNKNOWN else fields | {"harness": harness}


def _fingerprint_of(rows: Iterable[tuple[str, str]]) -> str:
    """Equal for tables whose rows have the same harnesses and contents, in any order."""
    return digest(sorted(rows))


def _pair_equal(rows: Mapping[_Row, Hashable], earlier: Mapping[_Earlier, Hashable]) -> dict[_Row, _Earlier]:
    """Pair rows whose values are equal, one to one and in order."""
    waiting: dict[Hashable, list[_Earlier]] = defaultdict(list)
    for old, value in reversed(list(earlier.items())):
        waiting[value].append(old)
    return {row: waiting[value].pop() for row, value in rows.items() if waiting.get(value)}


def _pair_revised(rows: Mapping[_Row, _Fields], earlier: Mapping[_Earlier, _Fields]) -> dict[_Row, _Earlier]:
    """Pair rows by the fields that both versions have, from the surest evidence to the least sure.

    1. All of those fields agree: a column was added or removed.
    2. They agree on what ran: a result was corrected.
    3. They agree but for one field, and that accounts for every earlier row that is left: a name was corrected.
       Taking only some would pick out the rows of another run that happened to end the same way.
    """
    shared = _names_in(rows) & _names_in(earlier)
    if not shared:
        return {}
    pairs: dict[_Row, _Earlier] = {}
    for names in (shared, shared & _WHAT_RAN):
        pairs |= _pair_on(names, rows, earlier)
        paired = set(pairs.values())
        rows = {row: fields for row, fields in rows.items() if row not in pairs}
        earlier = {old: fields for old, fields in earlier.items() if old not in paired}
    if rows and earlier and len(shared) > 1:
        for corrected in sorted(shared & _WHAT_RAN):
            renamed = _pair_on(shared - {corrected}, rows, earlier)
            if len(renamed) == len(earlier):
                return pairs | renamed
    return pairs


def _names_in(rows: Mapping[Any, _Fields]) -> set[str]:
    return {name for fields in rows.values() for name in fields}


def _pair_on(
    names: Collection[str], rows: Mapping[_Row, _Fields], earlier: Mapping[_Earlier, _Fields]
) -> dict[_Row, _Earlier]:
    def value_of(fields: _Fields) -> str:
        return repr([fields.get(name) for name in names])

    return _pair_equal(
        {row: value_of(fields) for row, fields in rows.items()},
        {old: value_of(fields) for old, fields in earlier.items()},
    )
