# The demo's chapters. Each has one or more slides, and each slide its spoken sentences.
- title: Baking sourdough bread
  colour: "#6b3e26"
  slides:
    - heading: The starter
      points: [Flour and water, Wild yeast and bacteria, Feed it every day]
      sentences:
        - Sourdough bread needs only flour, water, salt and a good deal of patience.
        - Instead of packaged yeast, the baker keeps a starter, a living paste of wild yeast and bacteria.
        - You feed the starter with fresh flour every day, and it is ready when it doubles in size.
        - The yeast makes the dough rise, while the bacteria give the bread its sour taste.
    - heading: From dough to loaf
      points: [Fold the dough, Rest it overnight, Bake in a covered pot]
      sentences:
        - Mix the dough in the morning, and fold it every half hour to build up the gluten.
        - Then shape the loaf and let it rest overnight in the fridge.
        - Bake it in a very hot covered pot, because the trapped steam keeps the crust soft while the loaf expands.
        - Take the lid off to brown the crust, and let the bread cool before you slice it.
        - A good sourdough loaf stays fresh for most of a week, and stale slices make excellent toast.
- title: How black holes form
  colour: "#10143a"
  slides:
    - heading: The death of a star
      points: [The fuel runs out, The core collapses, A supernova]
      sentences:
        - A black hole begins with the death of a massive star.
        - For millions of years, the heat of nuclear fusion holds the star up against its own gravity.
        - When the fuel runs out, the core collapses in less than a second.
        - The outer layers of the star explode as a supernova, which can outshine a whole galaxy.
        - If the core is heavy enough, no known force can stop it from shrinking.
    - heading: The event horizon
      points: [Light cannot escape, Hot gas glows around it, Stars reveal it by their orbits]
      sentences:
        - Around the collapsed star lies the event horizon, a boundary from which not even light can escape.
        - Astronomers cannot see a black hole directly, so their telescopes watch the hot gas that swirls around it.
        - They also follow the orbits of nearby stars.
        - Those orbits show that the black hole at the center of our galaxy weighs as much as four million suns.
        - And when two black holes collide, they send gravitational waves across the universe.
- title: Fixing a flat bicycle tire
  colour: "#1f5f5b"
  slides:
    - heading: A flat tire
      points: [Take off the wheel, Find the hole, Patch and pump]
      sentences:
        - A flat bicycle tire takes about ten minutes to fix at the side of the road.
        - Take off the wheel, lift the tire over the rim with a lever, and pull out the inner tube.
        - Pump some air into the tube and listen for the hiss of the puncture.
        - Roughen the rubber, spread a little glue, and press the patch on firmly.
        - Check the tire for glass or thorns, put the wheel back on the bicycle, and pump it up.
        - Keeping your bicycle tires at the right pressure prevents many punctures in the first place.
- title: Life in a honeybee colony
  colour: "#7a5c00"
  slides:
    - heading: Inside the hive
      points: [One queen, Thousands of workers, A new job at every age]
      sentences:
        - A honeybee colony in summer can hold fifty thousand bees, but it has only one queen.
        - The queen bee lays well over a thousand eggs a day.
        - Nearly all the other bees are female workers, whose jobs change as they grow older.
        - Young workers clean the hive and feed the larvae, and later they build the wax comb and guard the entrance.
    - heading: The waggle dance
      points: [The angle gives the direction, The length gives the distance]
      sentences:
        - The oldest bees fly out to gather nectar and pollen from flowers.
        - A bee that finds a rich meadow returns to the hive and performs a waggle dance.
        - The angle of the dance tells the other bees which way to fly, and its length tells them how far.
    - heading: Honey for the winter
      points: [Nectar is dried into honey, The cluster keeps the queen warm]
      sentences:
        - Back in the comb, the workers fan the nectar with their wings until it thickens into honey.
        - That honey feeds the colony through the winter, when there are no flowers.
        - The bees gather in a tight cluster around the queen, and shiver to keep the hive warm until spring.
        - A beekeeper takes only the honey that the colony can spare.
        - When a hive grows too crowded, the old queen leaves with a swarm of bees to find a new home.
- title: Saving with compound interest
  colour: "#1d4f24"
  slides:
    - heading: Compound interest
      points: [Interest earns interest, The rule of 72, Start saving early]
      sentences:
        - Compound interest means that your savings earn interest, and then that interest earns money too.
        - Invest a thousand dollars at seven percent a year, and in ten years you will have nearly two thousand.
        - To estimate how many years your money takes to double, divide seventy two by the interest rate.
        - This is why saving early for retirement matters so much.
        - The same arithmetic works against you when you borrow from a bank.
        - Credit card debt can double in under four years, so pay it off before you invest.
- title: Roads of the Roman Empire
  colour: "#6a1b2d"
  slides:
    - heading: Roman roads
      points: [Built by the legions, Layers of stone and gravel, Drained by ditches]
      sentences:
        - The Roman Empire was held together by fifty thousand miles of paved roads.
        - Most of them were built by the legions, so that an army could march quickly to any province.
        - Roman surveyors laid out each route in long straight lines.
        - The soldiers dug a trench, filled it with layers of rubble and gravel, and paved the top with heavy stones.
        - The surface was curved, so that rain ran off into ditches on both sides.
        - Where a river blocked the way, Roman engineers crossed it with a bridge of stone arches.
    - heading: All roads lead to Rome
      points: [Milestones and inns, The imperial post, Still in use today]
      sentences:
        - Along the road, milestones gave the distance to the next town and the name of the emperor.
        - Imperial messengers changed horses at stations, and merchants followed with wine and olive oil.
        - The most famous road, the Appian Way, ran from Rome to the ports of southern Italy.
        - Two thousand years later, many highways in Europe still follow the ancient Roman roads.
