from hoikit.cli import main

main()
