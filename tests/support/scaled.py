"""Debug files that grow in one dimension at a time. Each maker takes a count and returns the bytes."""
from support.handmade import TEXT, Dwarf, function, inlined, sequence

SIZE = 16


def finish(dwarf, function_count):
    return dwarf.elf(code_size=SIZE * function_count)


def small_function(number):
    start = TEXT + SIZE * number
    return function(f"function{number}", start, SIZE, inlined(f"call{number}", start + 4, 4, number))


def small_sequence(number):
    start = TEXT + SIZE * number
    return sequence([(start, number), (start + 4, number + 1)], start + SIZE)


def units(count):
    dwarf = Dwarf()
    for number in range(count):
        dwarf.unit(small_function(number), lines=small_sequence(number))
    return finish(dwarf, count)


def units_with_one_line_table(count):
    dwarf = Dwarf().unit(small_function(0), lines=b"".join(map(small_sequence, range(count))))
    for number in range(1, count):
        dwarf.unit(small_function(number), stmt_list=0)
    return finish(dwarf, count)


def functions_in_one_unit(count):
    return finish(Dwarf().unit(*map(small_function, range(count)), lines=b"".join(map(small_sequence, range(count)))),
                  count)


def rows_in_one_function(count):
    end = TEXT + SIZE * count
    rows = [(TEXT + SIZE * number, number) for number in range(count)]
    return finish(Dwarf().unit(function("function", TEXT, end - TEXT), lines=sequence(rows, end)), count)


def inline_depth(depth, function_count=8):
    """Each call starts one byte after its caller, so that every depth owns an address."""
    dwarf = Dwarf()
    for start in range(TEXT, TEXT + function_count * (depth + 1), depth + 1):
        calls = []
        for level in range(depth, 0, -1):
            calls = [inlined("call", start + level, depth + 1 - level, level, *calls)]
        dwarf.unit(function("function", start, depth + 1, *calls), lines=sequence([(start, 1)], start + depth + 1))
    return finish(dwarf, function_count * (depth + 1))
