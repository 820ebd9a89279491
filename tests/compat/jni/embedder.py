"""Embeds the VM in the library that its argument names, and calls both ways."""

import sys

import jpype


def main() -> None:
    jpype.startJVM(sys.argv[1])
    java = jpype.JPackage("java")
    print(str(java.lang.System.getProperty("java.vm.name")).split()[0])

    words = java.util.ArrayList(["bb", "a", "ccc"])
    words.sort(jpype.JProxy("java.util.Comparator", {"compare": lambda a, b: len(b) - len(a)}))
    print([str(word) for word in words])

    numbers = jpype.JArray(jpype.JInt)(list(range(1000)))
    java.lang.System.gc()
    print(sum(memoryview(numbers).cast("B").cast("i")))

    thread = java.lang.Thread(jpype.JProxy("java.lang.Runnable", {"run": lambda: print("from Java's thread")}))
    thread.start()
    thread.join()
    try:
        java.lang.Integer.parseInt("x")
    except java.lang.NumberFormatException as error:
        print(error.getMessage())


main()
