"""A script as statements, parsed by tree-sitter's grammar for bash."""

from dataclasses import dataclass, replace
from functools import cache
from itertools import takewhile

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from jumar.importer.shell.source import MAX_DEPTH, Place, too_deep
from jumar.importer.shell.words import Arithmetic, Parts, Redirect, Scanner, Text, Word, unreadable

_ENDS_OF_BLOCKS = {"then", "elif", "else", "fi", "do", "done", "esac", "}", "{"}


@dataclass(frozen=True)
class Simple:
    where: Place
    words: tuple[Word, ...]
    redirects: tuple[Redirect, ...] = ()


@dataclass(frozen=True)
class Test:
    where: Place
    words: tuple[Word, ...]


@dataclass(frozen=True)
class Block:
    statements: "tuple[Statement, ...]"
    redirects: tuple[Redirect, ...] = ()
    subshell: bool = False


@dataclass(frozen=True)
class Pipeline:
    stages: "tuple[Statement, ...]"


@dataclass(frozen=True)
class Not:
    statement: "Statement"


@dataclass(frozen=True)
class If:
    """Also `&&` and `||`, which keep the condition's status for the branch that they lack."""

    where: Place
    condition: "Statement"
    then: "Statement | None"
    otherwise: "Statement | None"


@dataclass(frozen=True)
class While:
    where: Place
    condition: "Statement"
    body: "Statement"
    step: "Statement" = Block(())


@dataclass(frozen=True)
class For:
    where: Place
    name: str
    words: tuple[Word, ...]
    body: "Statement"


@dataclass(frozen=True)
class Choice:
    patterns: tuple[Parts, ...]
    body: "Statement"
    ending: str


@dataclass(frozen=True)
class Case:
    where: Place
    subject: Parts
    choices: tuple[Choice, ...]


@dataclass(frozen=True)
class Function:
    name: str
    body: "Statement"


Statement = Simple | Test | Arithmetic | Block | Pipeline | Not | If | While | For | Case | Function


@cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_bash.language()))


def parse(text: str, start: Place) -> Block:
    scanner = Scanner(f"{text}\n", start)
    root = _parser().parse(scanner.outline().encode()).root_node
    if root.has_error:
        raise unreadable(scanner.place(_first_error(root).start_byte))
    return _Builder(scanner).block(root.children, 0)


def _first_error(node: Node) -> Node:
    while inner := next((child for child in node.children if child.has_error and not child.is_missing), None):
        node = inner
    if not node.is_error:
        return node
    # An error may span all that came before it; the block that was left open starts at the first loose keyword.
    return next((child for child in node.children if not child.is_named and child.type not in ";&"), node)


def _pipeline(stages: tuple[Statement, ...]) -> Statement:
    stages = tuple(inner for stage in stages for inner in (stage.stages if isinstance(stage, Pipeline) else [stage]))
    negations = len(list(takewhile(_is_negation, stages[:-1])))
    rest = Pipeline(stages[negations:]) if len(stages) - negations > 1 else stages[-1]
    return Not(rest) if negations % 2 else rest


def _is_negation(stage: Statement) -> bool:
    return isinstance(stage, Simple) and [word.literal for word in stage.words] == ["!"]


class _Builder:
    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner

    def block(self, nodes: list[Node], depth: int) -> Block:
        statements: list[Statement] = []
        for node in nodes:
            if node.type == "&":
                statements.append(Block((statements.pop(),), subshell=True))
            elif node.is_named:
                statements.append(self._statement(node, depth + 1))
        return Block(tuple(statements))

    def _statement(self, node: Node, depth: int) -> Statement:
        where, inner = self._where(node), node.named_children
        if depth > MAX_DEPTH:
            raise too_deep(where)
        match node.type:
            case "command":
                return self._command(node.start_byte)
            case "list":
                first, second = (self._statement(side, depth + 1) for side in inner)
                return If(where, first, *((second, None) if node.children[1].type == "&&" else (None, second)))
            case "pipeline":
                return _pipeline(self.block(inner, depth).statements)
            case "function_definition":
                return Function(self._word(inner[0]).literal or "", self._body(node, depth))
        compound = self._compound(node, depth)
        redirects = self._scanner.command(node.end_byte)[1]
        return Block((compound,), redirects) if redirects else compound

    def _command(self, start: int) -> Statement:
        where = self._scanner.place(start)
        if self._scanner.text[start : start + 2].rstrip() == "!":
            return Simple(where, (self._scanner.word(start),))
        if self._scanner.text.startswith("((", start):
            return self._sums(start)[0]
        if self._scanner.text[start : start + 3].rstrip() == "[[":
            return Test(where, self._scanner.test(start))
        words, redirects = self._scanner.command(start)
        if words and words[0].literal in _ENDS_OF_BLOCKS:
            raise unreadable(where)
        return Simple(where, words, redirects)

    def _compound(self, node: Node, depth: int) -> Statement:
        where, children = self._where(node), node.children
        match node.type:
            case "compound_statement" | "do_group" | "subshell" | "else_clause":
                return replace(self.block(children, depth), subshell=node.type == "subshell")
            case "if_statement":
                return self._if(node, depth)
            case "while_statement":
                condition = self.block(children[:-1], depth)
                until = children[0].type == "until"
                return While(where, Not(condition) if until else condition, self._body(node, depth))
            case "for_statement":
                return self._for(node, depth)
            case "case_statement":
                choices = [self._choice(child, depth) for child in children if child.type == "case_item"]
                return Case(where, self._word(children[1]).parts, tuple(choices))
        raise unreadable(where)

    def _if(self, node: Node, depth: int) -> Statement:
        rest: Statement = self.block([child for child in node.children if child.type == "else_clause"], depth)
        for clause in reversed([node, *(child for child in node.children if child.type == "elif_clause")]):
            children = [child for child in clause.children if child.type not in {"elif_clause", "else_clause"}]
            then = [child.type for child in children].index("then")
            rest = If(self._where(clause), self.block(children[:then], depth), self.block(children[then:], depth), rest)
        return rest

    def _for(self, node: Node, depth: int) -> Statement:
        where, name, body = self._where(node), node.children[1], self._body(node, depth)
        if self._scanner.text.startswith("((", name.start_byte - 1):
            if len(sums := self._sums(name.start_byte - 1)) != 3:
                raise unreadable(where)
            return Block((sums[0], While(where, sums[1], body, sums[2])))
        words = tuple(map(self._word, node.children_by_field_name("value")))
        if node.children[2].type != "in":
            words = (Scanner('"$@"', where).word(0),)
        return For(where, self._word(name).literal or "", words, body)

    def _choice(self, node: Node, depth: int) -> Choice:
        kinds = [child.type for child in node.children]
        patterns = tuple(self._word(value).parts for value in node.children_by_field_name("value"))
        ending = kinds[-1] if kinds[-1] in {";&", ";;&"} else ";;"
        return Choice(patterns, self.block(node.children[kinds.index(")") :], depth), ending)

    def _sums(self, start: int) -> list[Arithmetic]:
        where = self._scanner.place(start)
        return [Arithmetic(where, True, parts or (Text("1"),)) for parts in self._scanner.sums(start) or []]

    def _body(self, node: Node, depth: int) -> Block:
        return self.block(node.children_by_field_name("body"), depth)

    def _word(self, node: Node) -> Word:
        return self._scanner.word(node.start_byte)

    def _where(self, node: Node) -> Place:
        return self._scanner.place(node.start_byte)
